"""Git evidence: what changed under a root during a turn, whatever the agent says that it changed.

`git status` afterwards is not enough. It lists what the user had already changed, and misses what the agent committed.
So a baseline is taken before the turn: HEAD, and a fingerprint of each file that differs from it. Afterwards the
commits since then and the files that now differ are compared with that baseline.

Asking changes nothing, and runs no filter or helper that the repository configures.
"""

import hashlib
import os
import stat
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from supervisor_agents.files.allowed import ToolError, open_regular
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import GitFailed, StorageError
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.git_pb2 import ChangeKind, Commit, FileChange, GitBaseline, GitEvidence
from supervisor_proto.v1.tool_host_pb2 import Workspace

_INERT_VARIABLES = {
    "GIT_NO_LAZY_FETCH": "1",  # A partial clone would otherwise run its remote's helpers.
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_REPLACE_OBJECTS": "1",
}


def capture_baseline(workspace: Workspace) -> GitBaseline:
    root = Path(workspace.root)
    if not any(os.path.lexists(folder / ".git") for folder in (root, *root.parents)):
        return GitBaseline()
    try:
        repository = _Repository(workspace)
        head, dirty = repository.head, sorted(repository.dirty_paths())
    except (GitFailed, StorageError) as error:
        return GitBaseline(in_repository=True, error=str(error))
    kept = dirty[: limits.GIT_PATHS]
    fingerprints = {quote(path): repository.fingerprint(path) for path in kept}
    cut_after = kept[-1] if len(kept) < len(dirty) else b""
    return GitBaseline(in_repository=True, head=head, dirty=fingerprints, cut_after=cut_after)


def compare_with_baseline(workspace: Workspace, baseline: GitBaseline) -> GitEvidence:
    evidence = GitEvidence(in_repository=True, head_before=baseline.head, truncated=bool(baseline.cut_after))
    try:
        repository = _Repository(workspace)
        evidence.head_after = repository.head
        # For a path that was clean, the earlier HEAD says whether it existed.
        existed = repository.dirty_paths()
        if evidence.head_after != baseline.head:
            existed |= repository.committed_paths(baseline.head, evidence.head_after)
            commits = repository.commits(baseline.head, evidence.head_after)
            evidence.commits.extend(commits[: limits.GIT_COMMITS])
            evidence.truncated |= len(commits) > limits.GIT_COMMITS
    except (GitFailed, StorageError) as error:
        evidence.error = str(error)
        return evidence

    was_dirty = {unquote_to_bytes(name): fingerprint for name, fingerprint in baseline.dirty.items()}
    for path in sorted(was_dirty.keys() | existed.keys()):
        if (baseline.cut_after and path > baseline.cut_after) or len(evidence.changes) == limits.GIT_PATHS:
            evidence.truncated = True
            break
        if path in was_dirty and repository.is_unchanged(path, was_dirty[path]):
            continue
        before = bool(was_dirty[path]) if path in was_dirty else existed[path]
        if kind := _CHANGE_KINDS.get((before, os.path.lexists(repository.root / os.fsdecode(path)))):
            name = path.decode(errors="backslashreplace")
            evidence.changes.append(FileChange(path=name, kind=kind, was_dirty=path in was_dirty))
    return evidence


# By whether the path existed before, and whether it does now.
_CHANGE_KINDS = {
    (False, True): ChangeKind.CHANGE_KIND_ADDED,
    (True, True): ChangeKind.CHANGE_KIND_MODIFIED,
    (True, False): ChangeKind.CHANGE_KIND_DELETED,
}


class _Repository:
    """Paths are bytes, relative to the root, which may be a folder inside the repository."""

    def __init__(self, workspace: Workspace) -> None:
        self.root = Path(workspace.root)
        self._private = list(workspace.private_paths)
        self._hash_budget = limits.GIT_HASHED_BYTES
        self._git = _without_filters(Git(workspace, self.root, {}, _INERT_VARIABLES, limits.GIT_SECONDS))
        # A line each, and none for HEAD before the first commit. The prefix is empty or ends with a slash.
        done = self._git.run("rev-parse", "--show-prefix", "--quiet", "--verify", "HEAD")
        if done.returncode not in (0, 1):
            raise self._git.failure(done)
        folders, slash, head = done.stdout.rpartition(b"/")
        self._prefix, self.head = folders + slash, head.decode().strip()

    def dirty_paths(self) -> dict[bytes, bool]:
        """Each path that differs from HEAD, and whether HEAD has it."""
        # A submodule is judged by its commit alone: looking inside would use its own configuration.
        flags = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
        in_head: dict[bytes, bool] = {}
        for record in self._git.output("status", *flags, "--", ".").split(b"\0")[:-1]:
            path = record[3:].removeprefix(self._prefix).rstrip(b"/")
            in_head[path] = in_head.get(path) or not (record.startswith(b"?") or b"A" in record[:2])
        return self._without_our_own(in_head)

    def committed_paths(self, before: str, after: str) -> dict[bytes, bool]:
        """Each path that differs between two commits, and whether the first has it."""
        empty = "" if before and after else self._git.empty_tree()
        flags = ("-r", "-z", "--name-status", "--no-renames", "--no-ext-diff", "--no-textconv", "--relative")
        fields = self._git.output("diff-tree", *flags, before or empty, after or empty).split(b"\0")
        return self._without_our_own(
            {path: status != b"A" for status, path in zip(fields[::2], fields[1::2], strict=False)}
        )

    def commits(self, before: str, after: str) -> list[Commit]:
        if not after:
            return []
        span = f"{before}..{after}" if before else after
        listed = self._git.output("rev-list", f"--max-count={limits.GIT_COMMITS + 1}", "--format=oneline", span, "--")
        lines = (line.partition(" ") for line in listed.decode(errors="backslashreplace").split("\n")[:-1])
        return [Commit(id=commit, subject=one_line(subject, 200)) for commit, _, subject in lines]

    def fingerprint(self, path: bytes, *, by_content: bool | None = None) -> str:
        """Empty if there is no such file. Past the budget, size and time stand in for the content."""
        full = self.root / os.fsdecode(path)
        try:
            found = full.lstat()
        except OSError:
            return ""
        if by_content is None:
            by_content = found.st_size <= min(self._hash_budget, limits.TOOL_FILE_BYTES)
        if by_content and stat.S_ISREG(found.st_mode) and found.st_size <= limits.TOOL_FILE_BYTES:
            self._hash_budget -= found.st_size
            try:
                with open_regular(full) as file:
                    digest = hashlib.sha256(file.read(limits.TOOL_FILE_BYTES))
                return f"sha256 {found.st_mode:o} {digest.hexdigest()}"
            except (OSError, ToolError):
                pass
        return f"stat {found.st_mode:o} {found.st_size} {found.st_mtime_ns}"

    def is_unchanged(self, path: bytes, fingerprint: str) -> bool:
        return self.fingerprint(path, by_content=fingerprint.startswith("sha256")) == fingerprint

    def _without_our_own(self, paths: dict[bytes, bool]) -> dict[bytes, bool]:
        root = os.path.join(os.fsencode(self.root), b"")
        ours = tuple(path.removeprefix(root) + b"/" for path in self._private if path.startswith(root))
        return {path: value for path, value in paths.items() if not (path + b"/").startswith(ours)}


def _without_filters(git: Git) -> Git:
    """`status` runs a file's clean filter to see whether it has changed."""
    keys = git.text_or_empty("config", "-z", "--name-only", "--get-regexp", r"^filter\.").split("\0")
    for driver in {key.rpartition(".")[0] for key in keys if key}:
        git = git.with_config({f"{driver}.clean": "", f"{driver}.process": "", f"{driver}.required": "false"})
    return git
