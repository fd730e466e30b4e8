"""A job's files as a tree, and that tree as a commit and as a summary.

The tree is built in an index of the job's own. The worktree's index is the agent's, and can be told to overlook a file.
"""

import filecmp
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from supervisor_agents.tools.worktrees.checkout import Checkout
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.git_pb2 import ChangeKind, FileChange
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2 import Changes, Place

_TEST_PATH = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|e2e)/|(^|/)(test[_.-][^/]*|tests?\.\w+|conftest\.py|pytest\.ini)$"
    r"|[_.-](tests?|spec)\.\w+$|[a-z]Tests?\.\w+$"
)
_KINDS = {b"A": ChangeKind.CHANGE_KIND_ADDED, b"D": ChangeKind.CHANGE_KIND_DELETED}
# Running the tests leaves these, and they are nobody's work.
_CACHES = ("__pycache__", ".*cache", "node_modules", ".venv", "*.egg-info", ".coverage")
_PLAIN_DIFF = ("-r", "--no-renames", "--no-ext-diff", "--no-textconv")


def patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(line.strip().removeprefix("./") for line in lines)
    except ValueError as error:
        raise InvalidArgument(f"A pattern is not valid: {one_line(str(error))}. Write it as in .gitignore.") from None


def protected(lines: Iterable[str], prefix: str, paths: Iterable[str]) -> Iterator[str]:
    """A pattern may be written from the top of the repository, or from the job's root, which is `prefix` below it."""
    matches = patterns(lines).match_file
    return (path for path in paths if matches(path) or matches(path.removeprefix(prefix)))


class Work:
    def __init__(self, workspace: Workspace, place: Place) -> None:
        self.place, self.scratch = place, Path(place.scratch)
        self.git = Checkout(workspace, place.worktree)
        self._index = self.scratch / "index"

    def remember(self, name: str, paths: Iterable[bytes]) -> None:
        with (self.scratch / name).open("ab") as file:
            file.writelines(path + b"\0" for path in paths)

    def remembered(self, name: str) -> set[bytes]:
        """`left-out` has the paths that are never committed, and `conflicts` those that a rebase left to the agent.

        The other lists are kept by `strays` and `edited_copies`.
        """
        path = self.scratch / name
        return set(path.read_bytes().split(b"\0")[:-1]) if path.exists() else set()

    def start_index(self) -> None:
        Checkout(self.git.workspace, self.place.worktree, self._index).output(
            "read-tree", "HEAD" if self.git.commit_of("HEAD") else "--empty"
        )

    def tree_now(self, *, after_own_command: bool = False, keep: bool = True) -> str:
        # Built in a copy, so that a crash or a second reader finds the index whole and unlocked.
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            draft = Path(shutil.copy2(self._index, folder))
            ours = Checkout(self.git.workspace, self.place.worktree, draft)
            top = os.fsencode(self.git.folder) + b"/"
            private = tuple(path.removeprefix(top) + b"/" for path in self.git.workspace.private_paths)
            # What the agent added by force counts, though it is ignored. A folder is a repository inside this one.
            new = {*ours.paths("ls-files", "--others", "--exclude-standard"), *self.git.paths("ls-files")}
            new -= {*ours.paths("ls-files"), *self.remembered("left-out")}
            new = {path for path in new if not path.endswith(b"/") and not (path + b"/").startswith(private)}
            if after_own_command:
                self.remember("left-out", new)
                new = set()
            listed = b"".join(path + b"\0" for path in [*ours.paths("ls-files", "--modified"), *sorted(new)])
            ours.output("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
            ours.run("update-index", "-q", "--refresh")
            tree = ours.text("write-tree")
            if keep:
                draft.replace(self._index)
        return tree

    def strays(self, *, after_own_command: bool = False) -> list[str]:
        """The agent's work that the last tree lacks. Whoever ran just before a path was first seen made it."""
        if not self.place.branch:
            return []
        ours = Checkout(self.git.workspace, self.place.worktree, self._index)
        excluded = (f"--exclude={each}" for each in _CACHES)
        outside = set(ours.paths("ls-files", "--others", "--directory", "--no-empty-directory", *excluded))
        new = outside - self.remembered("strays") - self.remembered("generated")
        self.remember("generated" if after_own_command else "strays", new)
        made = [path.decode(errors="backslashreplace") for path in outside & self.remembered("strays")]
        return sorted([*made, *self.edited_copies(after_own_command=after_own_command)])

    def watch_copies(self, paths: Iterable[bytes]) -> None:
        """As they are now, they hold nobody's work."""
        is_cache = patterns(_CACHES).match_file
        self.remember("copies", (self._stamp(path) for path in paths if not is_cache(os.fsdecode(path))))

    def edited_copies(self, *, after_own_command: bool = False) -> list[str]:
        """Files that were copied in and then edited, unless the user's own has come to be the same."""
        stamps = self.remembered("copies")
        changed = {path for path in {each.partition(b" ")[2] for each in stamps} if self._stamp(path) not in stamps}
        new = changed - self.remembered("edited")
        if after_own_command:
            self.watch_copies(new)
            changed -= new
        else:
            self.remember("edited", new)
        return [path.decode(errors="backslashreplace") for path in sorted(changed) if self._is_only_here(path)]

    def _stamp(self, path: bytes) -> bytes:
        """Size and time, since a digest of each copied file at every step would be slow."""
        try:
            found = (self.git.folder / os.fsdecode(path)).lstat()
        except OSError:
            return b"gone " + path
        return b"%d,%d %b" % (found.st_size, found.st_mtime_ns, path)

    def _is_only_here(self, path: bytes) -> bool:
        copy, original = (Path(top, os.fsdecode(path)) for top in (self.place.worktree, self.place.repository))
        return copy.is_file() and not (original.is_file() and filecmp.cmp(copy, original, shallow=False))

    def commit(self, tree: str, message: str) -> str:
        """On top of whatever the agent has committed itself."""
        git, branch = self.git, f"refs/heads/{self.place.branch}"
        commit, merging = git.commit_of("HEAD"), git.commit_of("MERGE_HEAD")
        if merging or git.text("rev-parse", "HEAD^{tree}") != tree:
            parents = [word for parent in filter(None, [commit, merging]) for word in ("-p", parent)]
            commit = git.output("commit-tree", tree, *parents, stdin=message.encode()).decode().strip()
        git.output("update-ref", branch, commit)
        git.output("symbolic-ref", "HEAD", branch)
        git.output("reset", "--quiet")
        return commit

    def unresolved(self) -> list[str]:
        marked = [
            path
            for path in sorted(self.remembered("conflicts"))
            if self.git.succeeds("grep", "--no-index", "-qE", "^(<{7}|>{7}) ", "--", f":(literal){os.fsdecode(path)}")
        ]
        return [path.decode(errors="backslashreplace") for path in marked]

    def summary(self, tree: str, strays: Sequence[str], protect: Sequence[str]) -> Changes:
        fields = self.git.paths("diff-tree", *_PLAIN_DIFF, "--name-status", self.place.base, tree)
        files = [
            FileChange(
                path=path.decode(errors="backslashreplace"), kind=_KINDS.get(status, ChangeKind.CHANGE_KIND_MODIFIED)
            )
            for status, path in zip(fields[::2], fields[1::2], strict=True)
        ]
        changes = Changes(tree=tree, files=files[: limits.GIT_PATHS], file_count=len(files))
        changes.tests.extend([each for each in files if _TEST_PATH.search(each.path)][: limits.GIT_PATHS])
        paths, prefix = [each.path for each in files], os.path.relpath(self.place.root, self.place.worktree) + "/"
        # Ignore rules of the agent's own hide nothing from the patterns.
        paths += strays if any(path.endswith(".gitignore") for path in [*paths, *strays]) else []
        changes.protected.extend(list(protected(protect, prefix, paths))[: limits.GIT_PATHS])
        changes.strays.extend(strays[: limits.GIT_PATHS])
        for line in self.git.paths("diff-tree", *_PLAIN_DIFF, "--numstat", self.place.base, tree):
            added, removed = (int(count) if count.isdigit() else 0 for count in line.split(b"\t")[:2])
            changes.insertions += added
            changes.deletions += removed
        return changes

    def patch(self, recorded_tree: str, *, as_recorded: bool) -> bytes:
        is_there = (
            not as_recorded
            and self._index.exists()
            and self.git.folder.exists()
            and not (self.scratch / "staged").exists()
        )
        tree = self.tree_now(keep=False) if is_there else recorded_tree
        patch = Checkout(self.git.workspace, self.place.repository).output(
            "diff-tree", *_PLAIN_DIFF, "--patch", self.place.base, tree
        )
        if len(patch) > limits.DIFF_BYTES:
            raise LimitExceeded(
                f"The diff is over {limits.DIFF_BYTES // limits.MIB} MiB. Run `git diff {self.place.base} {tree}`."
            )
        return patch
