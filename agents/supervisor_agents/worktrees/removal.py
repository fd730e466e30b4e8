"""Removing a job's worktree and branch, once nothing in them is the only copy.

`git worktree remove` and `git branch -d` do not check enough: the first deletes ignored files and a submodule's
commits, and the second does not know a squashed merge. So before anything is removed, the worktree must have no
uncommitted change, no stray, and no submodule commit that exists only there, and the branch's work must be in the
target. Only `--discard` skips that.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import submodules
from supervisor_agents.git.history import has_landed
from supervisor_agents.git.runner import Git
from supervisor_agents.sandbox import private_git
from supervisor_agents.worktrees import staging
from supervisor_agents.worktrees.attribution.snapshot import Survey, surveying
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import GitFailed, WrongStatus
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import worktrees_pb2 as api

# Of folders in a job's scratch folder.
SET_ASIDE_PREFIX = "from-node-"
_TRIAL_FOLDERS = "trial-folders.json"


def remove(worktree: Worktree, request: api.RemovePlaceRequest) -> api.RemovePlaceResponse:
    if request.expected_commit:
        _check_has_not_moved(worktree, request.expected_commit)
    is_careful = not (worktree.is_in_place or request.discard)
    if is_careful:
        _check_nothing_is_lost(worktree, request.landed_commit)
    if request.only_check:
        is_whole = worktree.folder.exists() and not worktree.notes.is_being_removed
        return api.RemovePlaceResponse(has_worktree=is_whole and not worktree.is_in_place)
    if is_careful:
        # If only some of it can be removed, what is missing afterwards is not a change of anyone's.
        worktree.notes.is_being_removed = True
        with suppress(OSError):  # Cleaning is how room is made on a full disk.
            worktree.save_notes()
    remove_all(worktree)
    return api.RemovePlaceResponse()


def remove_all(worktree: Worktree) -> None:
    remove_trial_checkout(worktree)
    if not worktree.is_in_place:
        repository = _remove_checkout(worktree, worktree.folder)
        if repository and repository.commit_of(worktree.branch_ref):
            repository.output("branch", "-D", worktree.place.branch)
    remove_folder(worktree.scratch)


def note_trial_checkout(job: Worktree, trial: Worktree) -> None:
    """Before it is made, so that it goes with the job whatever happens."""
    replace_file(job.scratch / _TRIAL_FOLDERS, json.dumps([str(trial.folder), str(trial.scratch)]))


def remove_trial_checkout(job: Worktree) -> None:
    noted = job.scratch / _TRIAL_FOLDERS
    if noted.exists():
        folder, scratch = map(Path, json.loads(noted.read_text()))
        remove_folder(scratch)
        _remove_checkout(job, folder)
        noted.unlink()


def _remove_checkout(worktree: Worktree, folder: Path) -> Git | None:
    """Returns the repository, if that is still there."""
    repository = None
    with suppress(GitFailed):
        repository = worktree.repository
    remove_folder(folder)
    if repository:
        # Not `worktree prune`, which would also forget a worktree of the user's on a disk that is not mounted.
        repository.run("worktree", "remove", "--force", "--force", str(folder))
    return repository


def remove_folder(folder: Path) -> None:
    try:
        remove_path(folder)
    except OSError as error:
        raise WrongStatus(
            f"{folder} could not be wholly removed: {os.fsdecode(error.filename or '')}: {error.strerror}. "
            "Remove it by hand, then clean again."
        ) from None


def _check_has_not_moved(worktree: Worktree, expected: str) -> None:
    tip = ""
    with suppress(GitFailed):  # A job whose repository is gone can still be discarded.
        tip = worktree.repository.commit_of(worktree.branch_ref)
    if tip not in ("", expected):
        raise WrongStatus(
            f"Its branch has moved from {expected[:8]} to {tip[:8]} since it stopped, and nothing was removed. "
            "`agent-supervisor job clean --discard JOB` removes it all the same.",
            field="branch",
        )


def _check_nothing_is_lost(worktree: Worktree, landed_commit: str) -> None:
    repository, place = worktree.repository, worktree.place
    tips = [repository.commit_of(worktree.branch_ref) or repository.commit_of(place.last_commit)]
    if worktree.folder.exists() and not worktree.notes.is_being_removed:
        worktree.check_is_there()
        worktree.take_over_from_sandbox()
        staging.unstage(worktree, after_a_crash=True)
        tips.append(worktree.git.commit_of("HEAD"))
        with surveying(worktree) as survey:
            _check_files(worktree, survey, tips[-1] or tips[0] or place.base)
            _check_submodules(worktree, survey)
        _check_sandbox(worktree)
    for folder in worktree.scratch.glob(f"{SET_ASIDE_PREFIX}*"):
        if any(folder.iterdir()):
            raise WrongStatus(f"{folder} holds a node's versions of files that you edited, which no commit holds.")
    for tip in filter(None, dict.fromkeys(tips)):
        has_landed_on_forge = landed_commit and repository.descends_from(landed_commit, tip)
        if not (has_landed_on_forge or _is_merged(worktree, repository, tip)):
            raise WrongStatus(f"Its work is not merged into {place.target or 'a branch'}.")


def _check_files(worktree: Worktree, survey: Survey, head: str) -> None:
    if not survey.is_finished or survey.snapshot.tree != worktree.git.tree_of(head):
        raise WrongStatus("Its worktree has changes that are not committed.")
    if edited := [path for path in survey.strays if path in worktree.notes.copies]:
        raise WrongStatus(f"It has edits to {some(edited)}, copied in and never committed.")
    if survey.strays:
        raise WrongStatus(f"The agent made or edited {some(survey.strays)}, which no commit holds.")


def _check_submodules(worktree: Worktree, survey: Survey) -> None:
    for path, inner, users_inner in submodules.with_users_clones(worktree.git, worktree.repository):
        tips = inner.lines("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash")
        if path in survey.moved_submodules():
            tips.append(inner.commit_of("HEAD"))
        for commit in tips:
            if submodules.is_only_here(commit, inner, users_inner):
                raise WrongStatus(f"Its submodule {path} has commit {commit[:8]}, which exists nowhere else.")


def _check_sandbox(worktree: Worktree) -> None:
    """A step keeps these on branches as it ends. Those made since, in `job shell`, are on none."""
    for commit in private_git.loose_ends(worktree.git):
        if commit not in worktree.notes.examined and not submodules.has_commit(worktree.git, commit):
            keep = f"git branch NAME {commit[:12]}"
            raise WrongStatus(f"Its sandbox has a stash or a branch that exists nowhere else. Keep it with `{keep}`.")


def _is_merged(worktree: Worktree, repository: Git, tip: str) -> bool:
    """Into the target, or into what it follows on a remote. With no target, into what the user has checked out."""
    target = worktree.place.target
    branches = [repository.commit_of(worktree.target_ref) or "HEAD", repository.commit_of(f"{target}@{{upstream}}")]
    return any(has_landed(repository, tip, worktree.place.base, branch) for branch in branches if branch)
