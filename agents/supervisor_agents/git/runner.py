"""The one way that the supervisor runs Git for itself.

Plain `git` would obey too much. A repository's hooks and file monitor are programs, which an agent may have written.
And variables such as GIT_DIR, inherited from a client that a Git hook started, would turn a command meant for a job's
worktree on the user's own checkout. So every command here runs with hooks and the monitor off, and without those
variables. It does not go through the launcher, because it is our own work and not the agent's.
"""

import errno
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Self

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import GitFailed, StorageError
from supervisor_proto.runtime.system.environment import attempt_variables, umask_of
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.tool_host_pb2 import Workspace

# These name a repository. They are set when the client was started by a Git hook or alias.
REPOSITORY_VARIABLES = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_REFLOG_ACTION", "GIT_CONFIG"),
}
# These change what Git prints, or what a path means.
_OTHER_DROPPED = re.compile(r"GIT_(TRACE.*|.*_PATHSPECS|EXTERNAL_DIFF|DIFF_OPTS|CONFIG_(COUNT|KEY_\d+|VALUE_\d+))")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # Or `status` would rewrite the index.
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.untrackedCache": "false",
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    # As many as there are CPUs. Git uses them only for a hundred files or more.
    "checkout.workers": "0",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "log.showSignature": "false",
    "rerere.enabled": "false",
    "submodule.recurse": "false",
}
_FALLBACK_IDENTITY = {"user.name": "Agent Supervisor", "user.email": "agent-supervisor@localhost"}
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|Out of diskspace|unable to write file")


@dataclass(frozen=True)
class Git:
    """Git in one folder. Paths are as `os.fsdecode` gives them, so any name survives the trip."""

    workspace: Workspace
    folder: Path
    config: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    timeout_s: int = limits.WORKTREE_GIT_SECONDS
    # A sandboxed agent can write in the folder, so a repository found inside it may be of the agent's making.
    is_untrusted: bool = False

    @classmethod
    def of_checkout(cls, workspace: Workspace, top: str | Path) -> Self:
        """Git that stays in this checkout. If its .git is lost, Git fails, and does not use a repository above it."""
        return cls(workspace, Path(top), variables={"GIT_CEILING_DIRECTORIES": str(Path(top).parent)})

    def untrusted(self) -> Self:
        return replace(self, is_untrusted=True)

    def with_config(self, config: Mapping[str, str]) -> Self:
        return replace(self, config={**self.config, **config})

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def with_index(self, index: Path) -> Self:
        return self.with_variables({"GIT_INDEX_FILE": str(index)})

    def with_identity(self) -> Self:
        """For making commits, where the user has never told Git who they are."""
        return self if self.setting("user.email") else self.with_config(_FALLBACK_IDENTITY)

    def run(self, *args: str, stdin: bytes | BinaryIO = b"") -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", *args],
                cwd=self.folder,
                env=self._environment(),
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                capture_output=True,
                timeout=self.timeout_s,
                umask=umask_of(self.workspace.environment),
            )
        except subprocess.TimeoutExpired:
            raise GitFailed(f"`git {args[0]}` took more than {self.timeout_s} s.") from None
        except OSError as error:
            raise GitFailed(one_line(f"Could not run git: {error.filename}: {error.strerror}.", 300)) from None

    def output(self, *args: str, stdin: bytes | BinaryIO = b"") -> bytes:
        done = self.run(*args, stdin=stdin)
        if done.returncode:
            raise self.failure(done)
        return done.stdout

    def failure(self, done: subprocess.CompletedProcess[bytes]) -> GitFailed | StorageError:
        said = (done.stderr or done.stdout).decode(errors="replace")
        if _DISK_FULL.search(said):
            return disk_full(self.folder)
        return GitFailed(f"`git {done.args[1]}` failed in {self.folder}: {one_line(said, 400)}")

    def text(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.output(*args, stdin=stdin)).removesuffix("\n")

    def lines(self, *args: str) -> list[str]:
        return [line for line in self.text(*args).split("\n") if line]

    def records(self, verb: str, *args: str) -> list[str]:
        """The output of `git VERB -z`, split at each NUL."""
        return os.fsdecode(self.output(verb, "-z", *args)).split("\0")[:-1]

    def succeeds(self, *args: str) -> bool:
        return not self.run(*args).returncode

    def text_or_empty(self, *args: str) -> str:
        """As `text`, for a question that may have no answer: empty if Git fails."""
        done = self.run(*args)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def setting(self, key: str) -> str:
        return self.text_or_empty("config", "--get", key)

    def is_on(self, key: str) -> bool:
        return self.text_or_empty("config", "--type=bool", "--get", key) == "true"

    def commit_of(self, name: str) -> str:
        """The id of the commit that a name stands for. Empty if there is none."""
        return self.text_or_empty("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def tree_of(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def empty_tree(self) -> str:
        return self.text("hash-object", "-t", "tree", "--no-filters", "--stdin")

    def descends_from(self, commit: str, ancestor: str) -> bool:
        """Also true if the two are the same."""
        return commit == ancestor or self.succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def git_dir(self) -> Path:
        """Where Git keeps this checkout's HEAD and index."""
        return Path(self.text("rev-parse", "--absolute-git-dir"))

    def common_dir(self) -> Path:
        """Where Git keeps what all of a repository's worktrees share."""
        return self.folder / self.text("rev-parse", "--git-common-dir")

    def _environment(self) -> dict[str, str]:
        workspace = self.workspace
        given = attempt_variables(workspace.environment, workspace.attempt_id, str(self.folder))
        variables = {
            name: value
            for name, value in given.items()
            if name not in REPOSITORY_VARIABLES and not _OTHER_DROPPED.fullmatch(name)
        }
        # In variables and not with -c, since a key may hold "=". The later of two settings wins.
        settings = [*settings_in(given), *_CONFIG.items(), *self.config.items()]
        return variables | _VARIABLES | as_variables(settings) | dict(self.variables)


def disk_full(folder: Path | str) -> StorageError:
    return StorageError(f"The disk that holds {folder} is full.")


@contextmanager
def plain_errors(folder: Path | str) -> Iterator[None]:
    """Turn a failure to use a file into an error for a person."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(error.filename or folder) from None
        raise GitFailed(f"Cannot use {error.filename}: {error.strerror}.") from None


def as_variables(settings: list[tuple[str, str]]) -> dict[str, str]:
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def settings_in(variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """The settings in the user's GIT_CONFIG_* variables. One whose value was removed as a secret is skipped."""
    count = variables.get("GIT_CONFIG_COUNT", "")
    numbers = range(min(int(count), len(variables))) if count.isdecimal() else []
    names = [(f"GIT_CONFIG_KEY_{number}", f"GIT_CONFIG_VALUE_{number}") for number in numbers]
    return [(variables[key], variables[value]) for key, value in names if key in variables and value in variables]
