"""Where a command would run, and what it may look at from there. Each check raises a ToolError that says why not."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.files.allowed import AllowedPaths, ToolError
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line


@dataclass(frozen=True)
class Scope:
    repository: AllowedPaths
    launcher: Launcher
    # On the monotonic clock, for all that is done to judge one command line.
    deadline: float
    # The absolute path of its folder. None where it depends on how earlier commands end.
    directory: str | None
    # Its standard input is a pipe or a file.
    has_input: bool = False

    @property
    def variables(self) -> dict[str, str]:
        return self.launcher.variables

    def absolute(self, path: str) -> str:
        if os.path.isabs(path):
            return path
        if self.directory is None:
            raise ToolError("The folder that it would run in depends on the commands before it. Run it by itself.")
        return os.path.join(self.directory, path)

    def check_content(self, path: str) -> Path:
        """Check that the file may be read. Returns its real path."""
        return self.repository.resolve(self.absolute(path))

    def check_name(self, path: str) -> Path:
        """Check that the file may be listed or measured. Returns its real path."""
        return self.repository.resolve(self.absolute(path), name_only=True)

    def check_is_installed(self, program: str) -> None:
        """Check that the name does not lead to a program in the repository, which the agent may have written."""
        for folder in self.variables.get("PATH", os.defpath).split(os.pathsep):
            found = self.absolute(os.path.join(folder, program))
            if not os.path.isfile(found):
                continue
            if self.is_editable(found) or self.is_editable(os.path.dirname(found)):
                raise ToolError(f"On this PATH, `{program}` is {found}, which is part of the repository.")
            if os.access(found, os.X_OK):
                return

    def is_editable(self, path: str) -> bool:
        """Whether an agent in this repository could have written it."""
        return self.repository.allows(self.absolute(path))

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise _too_slow()
        return left

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run a reader for our own use, with no shell. Its output goes no further."""
        try:
            return self.launcher.run_blocking(
                arguments,
                folder=self.absolute("."),
                variables={"GIT_OPTIONAL_LOCKS": "0"},
                stdin=stdin,
                timeout_s=self.seconds_left(),
            )
        except subprocess.TimeoutExpired:
            raise _too_slow() from None
        except OSError as error:
            raise ToolError(f"`{arguments[0]}` could not be tried: {error.strerror}.") from None


def failure_of(tried: subprocess.CompletedProcess[str]) -> ToolError:
    return ToolError(f"`{tried.args[0]}` fails when it is tried: {one_line(tried.stderr, 300)}")


def _too_slow() -> ToolError:
    return ToolError(f"Finding out what it would read took over {limits.JUDGE_COMMAND_SECONDS} s. Narrow it.")
