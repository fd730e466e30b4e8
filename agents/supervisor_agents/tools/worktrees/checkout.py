"""Running Git for a job. It writes commits, so it obeys the repository's filters. It runs no hook."""

import os
import subprocess
from pathlib import Path

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.environment import attempt_variables, umask_of
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.tool_host_pb2 import Workspace

_CONFIG = [f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "commit.gpgSign=false", "rerere.enabled=false"]
_CONFIG += ["gc.auto=0", "maintenance.auto=false", "core.splitIndex=false"]
_IDENTITY = ["user.name=Agent Supervisor", "user.email=agent-supervisor@localhost"]
# The client may be running inside a Git hook, with GIT_DIR or GIT_INDEX_FILE set.
_KEPT = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class Checkout:
    def __init__(self, workspace: Workspace, folder: str, index: Path | None = None, *, is_top: bool = True) -> None:
        self.workspace, self.folder = workspace, Path(folder)
        inherited = attempt_variables(workspace.environment, workspace.attempt_id, folder).items()
        self._variables = {
            name: value for name, value in inherited if not name.startswith("GIT_") or name.startswith(_KEPT)
        }
        self._variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        self._variables |= {"GIT_INDEX_FILE": str(index)} if index else {}
        # Were a worktree to lose its .git, Git would go on to whatever repository is above it.
        self._variables |= {"GIT_CEILING_DIRECTORIES": str(self.folder.parent)} if is_top else {}

    def run(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        has_no_identity = args[0] in ("merge", "commit-tree") and not self.succeeds("config", "user.email")
        config = [word for setting in _CONFIG + _IDENTITY * has_no_identity for word in ("-c", setting)]
        try:
            return subprocess.run(
                ["git", *config, *args],
                cwd=self.folder,
                env=self._variables,
                input=stdin,
                capture_output=True,
                timeout=limits.WORKTREE_GIT_SECONDS,
                umask=umask_of(self.workspace.environment),
            )
        except subprocess.TimeoutExpired:
            raise WrongStatus(f"`git {args[0]}` took more than {limits.WORKTREE_GIT_SECONDS} s.") from None
        except OSError as error:
            raise WrongStatus(f"Could not run git: {error.filename}: {error.strerror}.") from None

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        if (done := self.run(*args, stdin=stdin)).returncode:
            said = one_line((done.stderr or done.stdout).decode(errors="replace"), 400)
            raise WrongStatus(f"`git {args[0]}` failed in {self.folder}: {said}")
        return done.stdout

    def text(self, *args: str) -> str:
        return self.output(*args).decode(errors="backslashreplace").removesuffix("\n")

    def paths(self, verb: str, *args: str) -> list[bytes]:
        return self.output(verb, "-z", *args).split(b"\0")[:-1]

    def succeeds(self, *args: str) -> bool:
        return not self.run(*args).returncode

    def commit_of(self, name: str) -> str:
        """Empty if there is none."""
        return (
            self.run("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
            .stdout.decode()
            .strip()
        )

    def holds(self, commit: str, ancestor: str) -> bool:
        return self.succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def has_uncommitted_changes(self) -> bool:
        return bool(self.paths("status", "--porcelain", "--untracked-files=no"))

    def merge(self, *args: str) -> list[str]:
        """The paths that conflict."""
        done = self.run("merge", "--no-edit", "--no-autostash", "--no-verify-signatures", *args)
        conflicts = self.conflicts() if done.returncode else []
        if done.returncode and not conflicts:
            raise WrongStatus(
                f"`git merge` failed in {self.folder}: {one_line(done.stderr.decode(errors='replace'), 400)}"
            )
        return conflicts

    def conflicts(self) -> list[str]:
        return [path.decode(errors="backslashreplace") for path in self.paths("diff", "--name-only", "--diff-filter=U")]
