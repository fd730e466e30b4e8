"""Where an agent is to run, and so where its settings files are.

Three folders matter. The root is where the agent works. The top is the top of the Git worktree that holds the root. The
checkout is the top of the user's own copy, which differs from the top only in a job.

A job's worktree lacks what Git does not track, such as a user's local settings, and the agent can edit what it has. So
instructions and restrictions are taken from both the worktree and the checkout. Whatever could run a program is taken
from the checkout alone.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from supervisor_agents.files.allowed import AllowedPaths, repository_of
from supervisor_agents.files.polling import stamp_of
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.common_pb2 import Environment, TurnOptions

# For a command whose folder the agent did not tell. It is outside every repository, so nothing is taken for granted.
UNKNOWN_DIRECTORY = "/"


class Command(NamedTuple):
    text: str
    # Absolute, or from the root. Empty for the root.
    directory: str = ""


class AgentContext:
    def __init__(self, environment: Environment, root: str, model: str, options: TurnOptions) -> None:
        """`root` may be empty, before it is known."""
        self.variables = variables_of(environment)
        self.home = Path(self.variables.get("HOME") or os.path.expanduser("~"))
        self.model = model
        self.repo_settings = options.repo_settings
        # The agent has a sandbox.
        self.is_confined = False
        self.root = Path(root)
        self.top = Path(repository_of(root, environment)) if root else self.root
        self.checkout = Path(options.checkout or self.top)
        # What is in the home folder is the user's own, and the agent loads it by itself.
        above = [folder for folder in (self.root, *self.root.parents) if root and folder != self.home]
        # From the top of the repository down to the root.
        self.folders = [folder for folder in reversed(above) if folder.is_relative_to(self.top)]
        self.checkout_folders = [self.in_checkout(folder) for folder in self.folders]

    def in_checkout(self, path: Path) -> Path:
        """The same path in the user's checkout."""
        return self.checkout / path.relative_to(self.top)

    def user_folder(self, variable: str, default: str) -> Path:
        """The folder that the user's `variable` names, or else `default` in their home."""
        return Path(self.variables.get(variable) or self.home / default)

    def find(self, path: Path) -> Path | None:
        """A file of the repository, or the user's untracked copy of it."""
        return next(
            (each for each in (path, self.in_checkout(path)) if stamp_of(str(each)) and self.may_read(each)), None
        )

    def find_all(self, pattern: str) -> dict[Path, Path]:
        """The files that match a glob in any of `folders`, by relative path. Of two, that nearer the root is kept."""
        found: dict[Path, Path] = {}
        for folder in self.folders:
            for place in (self.in_checkout(folder), folder):
                found |= {path.relative_to(place): path for path in sorted(filter(self.may_read, place.glob(pattern)))}
        return found

    def may_read(self, path: Path) -> bool:
        """We read these files outside the sandbox, so a link of the agent's must not lead us out of the worktree."""
        is_agents = self.is_confined and path.is_relative_to(self.top)
        return not is_agents or Path(os.path.realpath(path)).is_relative_to(self.top)

    def display_path(self, path: Path) -> str:
        """A file of the checkout, as a message names it."""
        return os.path.relpath(path, self.checkout)

    def directory_for_request(self, directory: str) -> str:
        """For `PermissionRequest.directory`: an absolute path, or empty for the root."""
        whole = self.root / directory
        return "" if whole == self.root else str(whole)

    def names_in_path(self, path: str) -> set[str]:
        """Every name in `path` below the top, both as given and resolved. In lower case, since macOS ignores case."""
        given = self.root / path.replace("\0", "")
        below_top = [os.path.relpath(each, self.top) for each in (given, os.path.realpath(given))]
        return {name.lower() for each in below_top for name in Path(each).parts}

    def warn_of_utf_16(self, agent: str, patterns: Iterable[str]) -> list[str]:
        """Windows PowerShell saves text that way. Read as UTF-8, as agents read it, every other character is a NUL."""
        found = {place: path for pattern in patterns for place, path in self.find_all(pattern).items()}
        return [
            f"{place} is not UTF-8 text, so {agent} will misread it. Save it as UTF-8."
            for place, path in found.items()
            if "\0" in read_text(path)
        ]

    def warn_of_left_out(self, agent: str, names: list[str]) -> list[str]:
        """The warning, if one is due, that the settings in `names` are not loaded."""
        if self.repo_settings or not names:
            return []
        return [
            f"{agent} will run without these settings of the repository, since they could run programs: "
            f"{'; '.join(names)}. To load them, add --repo-settings."
        ]


def read_text(path: Path | None) -> str:
    """Empty for a file that is missing or huge, or is a credential."""
    stamp = stamp_of(str(path)) if path else None
    if not path or not stamp or stamp.size > limits.AGENT_FILE_BYTES or _is_credential(path):
        return ""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _is_credential(path: Path) -> bool:
    # The folders above a repository may have any name, so those count only where a link leads elsewhere.
    within = "/" if path.is_symlink() else os.path.realpath(path.parent)
    return not AllowedPaths(within).allows(os.path.realpath(path))
