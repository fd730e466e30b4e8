"""Where a sandbox's own files are kept, outside it."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

from supervisor_agents.files.allowed import repository_of
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.tool_host_pb2 import Workspace


class Folders:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, confinement = workspace, workspace.confinement
        self.is_agents = not confinement.occupant
        self.temporary, self.lasting = Path(confinement.temporary), Path(confinement.folder)
        # What an agent writes is kept for its next attempt. What a check writes is not.
        self.own = self.lasting / "agent" if self.is_agents else self.temporary / "own"
        self.set_up_home = self.lasting / "set-up-home"
        self.blocks, self.logins = self.temporary / "blocks", self.temporary / "logins.json"
        self.failure = self.temporary / "failure"
        # Holds a link to each empty folder that was made in the user's checkout, to mount on.
        self.placeholders = self.temporary / "placeholders"
        self.worktrees = Path(os.path.realpath(confinement.worktrees))
        self.named_home = Path(variables_of(workspace.environment).get("HOME") or os.path.expanduser("~"))
        self.home = Path(os.path.realpath(self.named_home))

    @cached_property
    def top(self) -> Path:
        """All that the sandbox works on: the Git worktree that holds the root, or else the root."""
        root = Path(self.workspace.root)
        if root.is_relative_to(self.worktrees) and root != self.worktrees:
            return self.worktrees / root.relative_to(self.worktrees).parts[0]
        return Path(repository_of(self.workspace.root, self.workspace.environment))

    @property
    def is_jobs_worktree(self) -> bool:
        return self.top.parent == self.worktrees

    @cached_property
    def git(self) -> Git | None:
        """None outside a repository."""
        return Git.of_checkout(self.workspace, self.top).untrusted() if (self.top / ".git").exists() else None

    def cache_of(self, project: Path) -> Path:
        """Laid out as a home folder."""
        return Path(self.workspace.confinement.caches, name_for(project))


def name_for(path: Path) -> str:
    """A file name that stands for a whole path."""
    return f"{path.name.lstrip('.')[:40]}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
