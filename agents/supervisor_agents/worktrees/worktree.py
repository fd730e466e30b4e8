"""One job's worktree, and what to tell a person when it is not where the record says."""

import shlex
from functools import cached_property
from pathlib import Path

from supervisor_agents.git.runner import Git
from supervisor_agents.sandbox import outside_git, private_git, shell_lock
from supervisor_agents.sandbox.folders import Folders
from supervisor_agents.worktrees import untracked
from supervisor_agents.worktrees.notes import Notes, lists_of_first_release
from supervisor_proto.runtime.errors import GitFailed
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2 import Place


class Worktree:
    def __init__(self, workspace: Workspace, place: Place) -> None:
        self._given, self.place = workspace, place
        self.folder, self.scratch = Path(place.worktree), Path(place.scratch)
        self.is_confined = workspace.HasField("confinement")
        self.is_in_place = not place.branch
        # A crash ended the set-up or the check, so what has changed since it began may be a person's work.
        self.was_cut_short = False
        self.branch_ref = f"refs/heads/{place.branch}"
        self.target_ref = f"refs/heads/{place.target}"

    @cached_property
    def workspace(self) -> Workspace:
        if not self.is_confined:
            return self._given
        checkout = self.folder if self.folder.exists() else Path(self.place.repository)
        return outside_git.with_drivers_confined(self._given, checkout) if checkout.exists() else self._given

    @cached_property
    def git(self) -> Git:
        git = Git.of_checkout(self.workspace, self.folder)
        return git.untrusted() if self.is_confined else git

    def take_over_from_sandbox(self) -> None:
        """Before anything is changed. No process of the job's may be alive."""
        if not self.is_confined:
            return
        folders = Folders(self._given)
        shell_lock.check_is_free(folders)
        for notice in private_git.take_back(folders):
            self.notes.remark(notice)
        # In place nothing is merged or checked out, and the repositories inside are the user's own.
        if not self.is_in_place:
            outside_git.disarm_nested_repositories(self.git)

    @cached_property
    def notes(self) -> Notes:
        old_lists = lists_of_first_release(self.scratch)
        return Notes.load(self.scratch) if old_lists is None else untracked.notes_from_lists(self.folder, old_lists)

    def save_notes(self) -> None:
        self.notes.save(self.scratch)

    @cached_property
    def repository(self) -> Git:
        """The user's checkout. After a move and `git worktree repair`, the worktree knows where it is."""
        recorded = Path(self.place.repository)
        if (recorded / ".git").exists():
            return Git.of_checkout(self.workspace, recorded)
        if self.folder.exists() and (listed := self.git.text_or_empty("worktree", "list", "--porcelain")):
            return Git.of_checkout(self.workspace, listed.split("\n")[0].removeprefix("worktree "))
        way_back = "Move it back" if self.is_in_place else f"If it was moved, run there: {self._git_command('repair')}"
        raise GitFailed(f"The repository is no longer at {recorded}: it was moved or deleted. {way_back}")

    def check_is_there(self) -> None:
        repository = self.repository
        if self.is_in_place:
            return
        if not self.folder.exists():
            self._check_branch(repository, now_on="")
            words = ["git", "-C", str(repository.folder), "worktree", "add", "--force", str(self.folder)]
            raise GitFailed(
                f"The job's worktree is gone. Bring it back with: {shlex.join([*words, self.place.branch])}"
            )
        if not self.git.succeeds("rev-parse", "--git-dir"):
            raise GitFailed(
                f"Git no longer knows {self.folder} as a worktree of {repository.folder}. Its files are still there. "
                f"If the repository was moved, run there: {self._git_command('repair')}"
            )

    def check_branch(self) -> None:
        if not self.is_in_place:
            self._check_branch(
                self.repository, now_on=self.git.text_or_empty("symbolic-ref", "--quiet", "--short", "HEAD")
            )

    def target_commit(self) -> str:
        place = self.place
        if not place.target:
            raise GitFailed(
                f"The job has no target: HEAD was detached when it was queued. Merge {place.branch} with Git yourself."
            )
        commit = self.repository.commit_of(self.target_ref)
        if not commit:
            raise GitFailed(
                f"The job's target, the branch {place.target}, was renamed or deleted. Bring it back with "
                f"`git branch {shlex.quote(place.target)} COMMIT`, or merge {place.branch} with Git yourself."
            )
        return commit

    def _check_branch(self, repository: Git, now_on: str) -> None:
        branch = self.place.branch
        if repository.commit_of(self.branch_ref):
            return
        git = ["git", "-C", str(repository.folder), "branch"]
        if now_on and now_on != branch:
            command = shlex.join([*git, "--move", now_on, branch])
            raise GitFailed(f"The job's branch, {branch}, was renamed to {now_on}. Name it back with: {command}")
        command = shlex.join([*git, branch, self.place.last_commit or self.place.base])
        raise GitFailed(f"The job's branch, {branch}, was deleted or renamed. Bring it back with: {command}")

    def _git_command(self, verb: str) -> str:
        return shlex.join(["git", "worktree", verb, str(self.folder)])
