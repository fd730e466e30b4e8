"""Bringing a job's branch and its target together.

A merge is made in the job's worktree and never in the user's checkout, so that the check can run on the result first.
`stage` makes the merged commit there, off the job's branch. `land` then only fast-forwards the target to that very
commit, and refuses if the target has moved meanwhile. So what lands is what was checked. A squash is the same commit
with the target as its only parent. If commit hooks run, `amend` makes the commit anew before the check.

`bring_in_target` is the other direction. It merges the target into the job's branch, for the agent to mend conflicts.
It does the same with the commits that other people have put on the job's pull request.
"""

from supervisor_agents.git import squashes, submodules
from supervisor_agents.git.history import copy_commits, make_commit
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import changes_between
from supervisor_agents.worktrees import hooks, landing, staging
from supervisor_agents.worktrees.attribution.snapshot import Survey, surveying
from supervisor_agents.worktrees.committing import check_out_submodules, commit_survey
from supervisor_agents.worktrees.untracked import size_and_time
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import GitFailed, WrongStatus
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import worktrees_pb2 as api


def bring_in_target(worktree: Worktree, request: api.BringInTargetRequest) -> api.BringInTargetResponse:
    git, notes = worktree.git, worktree.notes
    target = _base_with_others(worktree, request.fork_commit) if request.commit else worktree.target_commit()
    worktree.check_branch()
    if merging := git.commit_of("MERGE_HEAD"):
        conflicts = staging.unmerged(git)
        base = git.text_or_empty("merge-base", target, merging) or worktree.place.base
    else:
        with surveying(worktree, "Changes made by hand\n") as survey:
            _check_finished(worktree, survey)
            commit_survey(worktree, survey)
            incoming = _others_commit(git, request) if request.commit else staging.commit_to_merge(worktree, target)
            obstacles = staging.in_the_way(worktree, survey, incoming)
        if only_copies := [path for path in obstacles if path in notes.strays]:
            source = "Its pull request" if request.commit else worktree.place.target
            raise WrongStatus(
                f"{source} now has {some(only_copies)}, which would overwrite the agent's own. "
                f"Move that out of the way in {worktree.folder}."
            )
        conflicts, base = staging.merge_around(worktree, incoming, obstacles), target
        for path in obstacles:
            notes.withheld.pop(path, None)
            notes.generated.pop(path, None)
    notes.conflicts = {path: size_and_time(worktree.folder / path) for path in conflicts}
    check_out_submodules(worktree)
    worktree.save_notes()
    staging.discard_parked(worktree)
    return api.BringInTargetResponse(base=base, conflicts=staging.readable_paths(conflicts))


def _base_with_others(worktree: Worktree, fork: str) -> str:
    """They may have merged the target, whose changes and tests must not count as the job's."""
    base = worktree.place.base
    return fork if fork and not worktree.git.descends_from(base, fork) else base


def _others_commit(git: Git, request: api.BringInTargetRequest) -> str:
    """Their commit, or a stand-in for it that tells Git which of the job's commits they began from.

    What was pushed shares its files with the job's branch, and not its history. Git would find conflicts in all of it.
    """
    theirs, pushed = request.commit, request.last_push
    is_known = git.descends_from("HEAD", pushed.commit) and git.descends_from(theirs, pushed.commit)
    if not pushed.commit or is_known or git.descends_from("HEAD", theirs):
        return theirs
    return make_commit(git, git.tree_of(theirs), [pushed.work_commit, theirs], "Take in the pull request's commits\n")


def stage(worktree: Worktree, request: api.StageMergeRequest) -> api.StageMergeResponse:
    git, target = worktree.git, worktree.target_commit()
    worktree.check_branch()
    landing.ready_checkout(worktree)
    tip = git.commit_of(worktree.branch_ref)
    if request.expected_commit not in ("", tip):
        raise WrongStatus(
            f"Its branch has moved from {request.expected_commit[:8]} to {tip[:8]} since it was graded, and nothing "
            "was merged. `agent-supervisor job prove JOB` grades it as it now is.",
            field="branch",
        )
    with surveying(worktree) as survey:
        _check_ready_to_merge(worktree, survey, tip)
        # Saved now, or an edit by hand would be attributed to the check that follows.
        worktree.save_notes()
        incoming = staging.commit_to_merge(worktree, target)
        obstacles = staging.in_the_way(worktree, survey, incoming)

    # After a crash, or with a job that came after it. Merging it again could conflict with its own work.
    if tip in squashes.squashed_into(git, target, tip):
        return api.StageMergeResponse(target_commit=target, merged_commit=target, merged_tree=git.tree_of(target))

    staging.mark_staged(worktree)
    git.output("update-ref", "--no-deref", "HEAD", tip)
    merged, parents = tip, [target, tip] if incoming == target and not request.squash else [target]
    if not git.descends_from(tip, target):
        if conflicts := staging.merge_around(worktree, incoming, obstacles):
            staging.unstage(worktree, after_a_crash=False)
            return api.StageMergeResponse(conflicts=staging.readable_paths(conflicts))
        merged = make_commit(git, git.text("write-tree"), parents, request.message)
        staging.set_staged(worktree, merged)
        if problems := submodules.check_out(git, worktree.repository):
            worktree.notes.remark(problems[0])
    else:
        if request.always_commit and tip != target:
            merged = make_commit(git, git.tree_of(tip), parents, request.message)
        staging.set_staged(worktree, merged)

    staged = api.StageMergeResponse(target_commit=target, hooks=hooks.installed(worktree) if request.with_hooks else [])
    staged.squashed_commit = "" if git.descends_from(merged, tip) else tip
    # A hook may yet change the commit, and a key that needs a touch should need only one.
    return _with_commit(worktree, staged, merged, sign=not staged.hooks)


def amend(worktree: Worktree, request: api.AmendMergeRequest) -> api.StageMergeResponse:
    git, draft = worktree.git, staging.staged_commit(worktree)
    merged = make_commit(git, git.tree_of(draft), git.lines("rev-parse", f"{draft}^@"), request.message)
    staging.set_staged(worktree, merged)
    return _with_commit(worktree, request.staged, merged, sign=True)


def _with_commit(
    worktree: Worktree, staged: api.StageMergeResponse, merged: str, *, sign: bool
) -> api.StageMergeResponse:
    git, target = worktree.git, staged.target_commit
    staged.merged_tree = git.tree_of(merged)
    if staged.merged_tree == git.tree_of(target):
        staged.merged_commit = target
        return staged
    staged.merged_commit = _signed_if_wanted(worktree, merged, target) if sign else merged
    return staged


def land(worktree: Worktree, request: api.LandMergeRequest) -> api.LandMergeResponse:
    staged = request.staged
    if not staged.merged_commit:
        return api.LandMergeResponse()
    checkout = landing.ready_checkout(worktree)
    now = worktree.target_commit()
    if now == staged.merged_commit:
        return api.LandMergeResponse()
    if now != staged.target_commit:
        raise WrongStatus(f"{worktree.place.target} moved while the check ran, and nothing was merged. Try again.")
    if staged.squashed_commit:
        squashes.note(worktree.git, staged.merged_commit, staged.squashed_commit)
    if checkout:
        landing.fast_forward(checkout, worktree.place.target, now, staged.merged_commit)
        remarks = submodules.follow_merge(checkout, changes_between(checkout, now, staged.merged_commit))
        return api.LandMergeResponse(remarks=staging.readable_paths(remarks))
    worktree.git.output("update-ref", worktree.target_ref, staged.merged_commit, now)
    return api.LandMergeResponse()


def _check_finished(worktree: Worktree, survey: Survey) -> None:
    if survey.half_done:
        raise WrongStatus(f"A `git {survey.half_done}` is half done. Finish or abort it in {worktree.folder}.")
    if survey.unresolved:
        raise WrongStatus(f"A conflict is unresolved in {some(survey.unresolved)}. Resolve it in {worktree.folder}.")


def _check_ready_to_merge(worktree: Worktree, survey: Survey, tip: str) -> None:
    git, snapshot = worktree.git, survey.snapshot
    _check_finished(worktree, survey)
    if snapshot.tree != git.tree_of(tip):
        raise WrongStatus(
            f"The job's worktree has changes that are not on its branch. Commit or undo them in {worktree.folder}."
        )
    for path, inner, users_inner in submodules.with_users_clones(git, worktree.repository):
        head = inner.commit_of("HEAD")
        if path in survey.moved_submodules() and submodules.is_only_here(head, inner, users_inner):
            raise WrongStatus(
                f"The submodule {path} is at commit {head[:8]}, which exists only in the job's worktree, so nothing "
                f"was merged. Push it from {inner.folder}, then merge again."
            )
    has_deletions = any(not change.new.exists for change in snapshot.changes.values())
    if worktree.notes.is_from_first_release and has_deletions and git.is_on("core.sparseCheckout"):
        raise WrongStatus(
            "Version 0.1.0 recorded the files outside a sparse checkout as deleted, so this job is not merged. "
            f"Take what you need with `git checkout {worktree.place.branch} -- PATH`."
        )


def _signed_if_wanted(worktree: Worktree, merged: str, target: str) -> str:
    """Commits are signed now and not overnight, when nobody is there to unlock a key."""
    repository = worktree.repository
    if not repository.is_on("commit.gpgSign"):
        return merged
    try:
        return copy_commits(repository, merged, [target, "--remotes"], sign=True)
    except GitFailed as error:
        raise GitFailed(f"commit.gpgSign is on, and signing failed, so nothing was merged. {error}") from None
