"""The two ends of a step in a worktree: noting who is about to work, and committing what the agent did.

The commit is built apart from the worktree's own index (attribution/snapshot.py). Only then are the branch, HEAD and
the index moved to it. Work with an unresolved conflict or a half-done rebase is not committed, and stays as it is.
"""

import os
import shutil
import time

from supervisor_agents.git import submodules
from supervisor_agents.git.runner import disk_full
from supervisor_agents.git.trees import Change, null_separated
from supervisor_agents.sandbox import private_git
from supervisor_agents.worktrees import stash, summary
from supervisor_agents.worktrees.attribution import bases
from supervisor_agents.worktrees.attribution.snapshot import Snapshot, Survey, surveying
from supervisor_agents.worktrees.environment import redirection
from supervisor_agents.worktrees.untracked import size_and_time
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import worktrees_pb2 as api

# What Git keeps of a merge or a pick that waits for its commit.
_PENDING_COMMIT = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD")
# A file's time comes from a coarser clock than ours, which can be this far behind.
_FILE_CLOCK_LAG_NS = 10_000_000


def begin_step(worktree: Worktree, request: api.BeginStepRequest) -> api.BeginStepResponse:
    _free_bytes(worktree)
    notes = worktree.notes
    notes.actor, notes.step_began_ns = request.actor, time.time_ns() - _FILE_CLOCK_LAG_NS
    if worktree.is_in_place:
        worktree.save_notes()
        return api.BeginStepResponse(command=request.command)
    notes.stash = [] if worktree.is_confined else stash.users_entries(worktree)
    worktree.save_notes()
    return redirection.describe(worktree, request.command)


def commit_work(worktree: Worktree, request: api.CommitWorkRequest) -> api.CommitWorkResponse:
    response = api.CommitWorkResponse(base=worktree.place.base, free_bytes=_free_bytes(worktree))
    if not worktree.notes.step_began_ns:
        worktree.check_branch()
    stash.restore_users_entries(worktree)
    with surveying(worktree, request.message, command_has_ended=request.after_own_command) as survey:
        withheld_before = len(worktree.notes.withheld)
        commit = commit_survey(worktree, survey)
        response.set_up_is_stale = len(worktree.notes.withheld) < withheld_before
        response.changes.CopyFrom(summary.summarize(worktree, survey, request.protect, request.taken_commit))
    if commit:
        response.changes.commit, response.base = commit, survey.snapshot.base
    return response


def commit_survey(worktree: Worktree, survey: Survey) -> str:
    """Ends the step. Returns the branch's commit, or nothing if the work is in place or is not finished."""
    commit = ""
    if survey.is_finished and not worktree.is_in_place:
        for part in survey.snapshot.with_submodules():
            _move_head(worktree, part)
            _write_what_was_committed(worktree, part)
        _keep_submodule_commits(worktree, survey)
        commit = survey.snapshot.as_commit()
        _remark_on_untouched_conflicts(worktree)
    notes = worktree.notes
    notes.actor, notes.step_began_ns, notes.stash = api.ACTOR_UNSPECIFIED, 0, []
    worktree.save_notes()
    return commit


def check_out_submodules(worktree: Worktree) -> None:
    for problem in submodules.check_out(worktree.git, worktree.repository):
        worktree.notes.remark(problem)
    with_users_clones = submodules.with_users_clones(worktree.git, None)
    worktree.notes.submodule_heads = {path: inner.commit_of("HEAD") for path, inner, _ in with_users_clones}


def _move_head(worktree: Worktree, part: Snapshot) -> None:
    """Put the HEAD and index of one repository, the worktree's or a submodule's, at the snapshot's commit."""
    git, commit, is_top = part.git, part.as_commit(), not part.prefix
    # The agent may have left the job's branch, with work on it.
    branch_tip = git.commit_of(worktree.branch_ref) if is_top else ""
    left = [branch_tip] if branch_tip else []
    # In a sandbox its other branches and its stash are its own, and would go with the worktree.
    left += private_git.loose_ends(git)
    bases.keep_abandoned_commits(worktree, git, left, head=part.head, tree=part.tree, base=part.base)
    if is_top and (branch_tip != commit or git.text_or_empty("symbolic-ref", "--quiet", "HEAD") != worktree.branch_ref):
        git.output("update-ref", worktree.branch_ref, commit)
        git.output("symbolic-ref", "HEAD", worktree.branch_ref)
    elif not is_top and commit != part.head:
        git.output("update-ref", "HEAD", commit)
    git_dir = git.git_dir()
    # The index is replaced by way of index.lock, as Git does it. A lock that is there was left by a process we ended.
    os.replace(shutil.copy2(part.index, git_dir / "index.lock"), git_dir / "index")
    for name in _PENDING_COMMIT:
        (git_dir / name).unlink(missing_ok=True)


def _write_what_was_committed(worktree: Worktree, part: Snapshot) -> None:
    """Write out the files that both the set-up and the agent changed, as they were committed.

    The commit has them without the set-up's lines, which has never been on disk. The check must see what will land.
    """
    notes, spliced = worktree.notes, []
    for path, (committed, on_disk) in part.last_seen.items():
        if path in notes.withheld and on_disk != notes.withheld[path].new and on_disk.is_file:
            del notes.withheld[path]
            notes.last_seen[path] = Change(committed, committed)
            spliced.append(path.removeprefix(part.prefix))
    if spliced:
        part.git.output("checkout-index", "--force", "--index", "-z", "--stdin", stdin=null_separated(spliced))


def _remark_on_untouched_conflicts(worktree: Worktree) -> None:
    """A binary file, or one that a side deleted, has no markers to show that nobody chose between the two."""
    conflicts, worktree.notes.conflicts = worktree.notes.conflicts, {}
    untouched = [path for path, stamp in conflicts.items() if stamp == size_and_time(worktree.folder / path)]
    if untouched:
        worktree.notes.remark(
            f"The agent left the conflict in {some(untouched)} as Git had it, with one side's version."
        )


def _keep_submodule_commits(worktree: Worktree, survey: Survey) -> None:
    """The worktree's clone of a submodule goes with it, so new commits are copied to the user's at once."""
    if not survey.snapshot.submodules:
        return
    for path, inner, users_inner in submodules.with_users_clones(worktree.git, worktree.repository):
        head = inner.commit_of("HEAD")
        if users_inner and not submodules.has_commit(users_inner, head):
            submodules.copy_commit(inner, head, to=users_inner, branch=worktree.branch_ref)
            if not submodules.is_published(inner, head):
                worktree.notes.remark(
                    f"It has commits in the submodule {path}, on that one's branch {worktree.place.branch}. "
                    "Push them before you push the merge."
                )
    check_out_submodules(worktree)


def _free_bytes(worktree: Worktree) -> int:
    """The free space for the worktree or for temporary files, whichever is less. Raises StorageError if it is full."""
    temporary = os.fsdecode(worktree.workspace.environment.variables.get("TMPDIR", b"/tmp"))
    free = {folder: shutil.disk_usage(folder).free for folder in (worktree.folder, temporary) if os.path.isdir(folder)}
    fullest = min(free, key=free.__getitem__)
    if free[fullest] < limits.DISK_FULL_BYTES:
        raise disk_full(fullest)
    return free[fullest]
