"""What Git would do because of where it runs and how it is configured.

The user's own settings are trusted, as they are when the agent is run by hand. But an agent that can edit files must
not be able to choose a program for Git to run.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell.options import Parsed
from supervisor_agents.shell.scope import Scope, failure_of

_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class GitSetup:
    # Of the worktree that Git finds, which may be a submodule.
    top: Path
    has_external_diff: bool
    has_converter: bool

    def check_runs_no_converter(self, parsed: Parsed, *, with_external_diff: bool = False) -> None:
        """A converter may be a script in the repository, or one that decrypts."""
        wanted = {"--no-textconv": self.has_converter, "--no-ext-diff": self.has_external_diff and with_external_diff}
        if missing := [flag for flag, is_needed in wanted.items() if is_needed and not parsed.has(flag)]:
            raise ToolError(f"Git is set to run another program to show files. Add {' and '.join(missing)}.")


def read_setup(scope: Scope) -> GitSetup:
    if name := next((name for name in _REDIRECTING_VARIABLES if name in scope.variables), None):
        raise ToolError(f"{name} is set, so Git may read another repository.")
    top = _top(scope)
    listed = scope.run("git", "config", "--list", "--show-origin", "-z")
    if listed.returncode:
        raise failure_of(listed)
    fields = listed.stdout.split("\0")
    files = {origin.removeprefix("file:") for origin in fields[::2] if origin.startswith("file:")}
    settings = {key: value for key, _, value in (field.partition("\n") for field in fields[1::2])}

    # `git status` asks the monitor what has changed, and runs the hook when it has refreshed the index.
    obeyed = [*files, *re.findall(r"""[^\s'"]+""", settings.get("core.fsmonitor", ""))]
    if hooks := settings.get("core.hookspath"):
        obeyed.append(os.path.join(hooks, "post-index-change"))
    for name in obeyed:
        path = os.path.join(top, os.path.expanduser(name))
        if os.path.isfile(path) and scope.is_editable(path):
            raise ToolError(f"Git is set to obey {name}, which is part of the repository.")

    has_command = any(re.fullmatch(r"diff\.(external|.+\.command)", key) for key in settings)
    return GitSetup(
        top,
        has_external_diff=has_command or "GIT_EXTERNAL_DIFF" in scope.variables,
        has_converter=any(re.fullmatch(r"diff\..+\.textconv", key) for key in settings),
    )


def _top(scope: Scope) -> Path:
    start = scope.check_content(".")
    for folder in (start, *start.parents):
        if not scope.repository.holds(str(folder)):
            break
        # Git takes such a folder for a repository, whatever its name, and obeys the `config` in it.
        if (folder / "HEAD").is_file() and ((folder / "refs").exists() or (folder / "commondir").exists()):
            raise ToolError(f"Git would take {folder} for a repository with settings of its own.")
        if os.path.lexists(folder / ".git"):
            return folder
    raise ToolError("There is no Git repository here that may be read.")
