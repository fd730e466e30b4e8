"""Bringing a job's branch and its target together. The merge is made in the job's worktree, where its check can run."""

import os

from supervisor_agents.tools.worktrees.checkout import Checkout
from supervisor_agents.tools.worktrees.work import Work
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.v1 import worktrees_pb2 as api


def unstage(work: Work) -> None:
    """Put the worktree back on its branch, if a merge was staged in it. A crash can have left one."""
    if (marker := work.scratch / "staged").exists():
        if marker.read_text():
            work.tree_now(after_own_command=True)
            work.strays(after_own_command=True)
        work.git.output("checkout", "--quiet", "--force", work.place.branch)
        work.start_index()
        marker.unlink()


def bring_in_target(request: api.BringInTargetRequest) -> api.BringInTargetResponse:
    work = Work(request.workspace, request.place)
    target = _target_commit(work)
    if merging := work.git.commit_of("MERGE_HEAD"):
        return api.BringInTargetResponse(base=merging, conflicts=work.git.conflicts())
    work.commit(work.tree_now(), "Changes made by hand")
    conflicts = work.git.merge("--no-commit", "--no-ff", target)
    work.remember("conflicts", map(os.fsencode, conflicts))
    return api.BringInTargetResponse(base=target, conflicts=conflicts)


def stage(request: api.StageMergeRequest) -> api.StageMergeResponse:
    work = Work(request.workspace, request.place)
    git, place, target = work.git, work.place, _target_commit(work)
    _clean_checkout_of_target(work)
    if work.tree_now(keep=False) != git.text("rev-parse", f"refs/heads/{place.branch}^{{tree}}"):
        raise WrongStatus(
            f"The job's worktree has changes that are not on its branch. Commit or undo them in {git.folder}."
        )
    # Noted now, or an edit by hand would be put down to the check that follows.
    work.edited_copies()
    (work.scratch / "staged").touch()
    git.output("checkout", "--quiet", "--detach", target)
    if conflicts := git.merge("--ff", "-m", request.message, f"refs/heads/{place.branch}"):
        unstage(work)
        raise WrongStatus(
            f"It conflicts with {place.target} in {', '.join(conflicts[:5])}, and nothing was merged.\n"
            "`agent-supervisor job rebase` hands the conflict to the agent."
        )
    work.start_index()
    merged = git.commit_of("HEAD")
    (work.scratch / "staged").write_text(merged)
    return api.StageMergeResponse(
        target_commit=target, merged_commit=merged, merged_tree=git.text("rev-parse", "HEAD^{tree}")
    )


def land(request: api.LandMergeRequest) -> api.LandMergeResponse:
    work, staged = Work(request.workspace, request.place), request.staged
    if not staged.merged_commit or (now := _target_commit(work)) == staged.merged_commit:
        return api.LandMergeResponse()
    if now != staged.target_commit:
        raise WrongStatus(f"{work.place.target} moved while the check ran, and nothing was merged. Try again.")
    if checkout := _clean_checkout_of_target(work):
        checkout.merge("--ff-only", "--no-overwrite-ignore", staged.merged_commit)
    else:
        work.git.output("update-ref", f"refs/heads/{work.place.target}", staged.merged_commit, staged.target_commit)
    return api.LandMergeResponse()


def _target_commit(work: Work) -> str:
    if not (commit := work.place.target and work.git.commit_of(f"refs/heads/{work.place.target}")):
        why = f"{work.place.target} is gone" if work.place.target else "HEAD was detached when it was queued"
        raise WrongStatus(f"The job has no target: {why}. Merge {work.place.branch} with Git yourself.")
    return commit


def _clean_checkout_of_target(work: Work) -> Checkout | None:
    """None if the target is checked out nowhere."""
    folder = work.git.text("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{work.place.target}")
    checkout = Checkout(work.git.workspace, folder) if folder else None
    if checkout and checkout.has_uncommitted_changes():
        raise WrongStatus(f"{folder} has uncommitted changes, and nothing was merged. Commit or stash them first.")
    return checkout
