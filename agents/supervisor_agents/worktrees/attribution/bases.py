"""Where an agent has taken HEAD: what its work is now to be measured from, and what it left behind on the way."""

import itertools

from supervisor_agents.git.history import contains_work
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import changes_between
from supervisor_agents.worktrees.worktree import Worktree

# How Git's reflog starts the line for a commit that was made there.
_MAKING_A_COMMIT = ("commit", "cherry-pick", "revert", "am", "rebase (pick)", "rebase (continue)")


def current_base(worktree: Worktree, head: str, tree: str) -> str:
    """The commit to measure the job's work from. It moves on if the agent has merged the target, or rebased on it."""
    git, place = worktree.git, worktree.place
    heads = [commit for commit in (head, git.commit_of("MERGE_HEAD")) if commit]
    if not heads or heads in ([place.base], [place.last_commit]):
        return place.base
    base = place.base
    for target in [worktree.target_ref, f"{place.target}@{{upstream}}"] if place.target else []:
        shared = git.text_or_empty("merge-base", target, *heads)
        if shared and not git.descends_from(base, shared) and not _is_the_jobs_own(worktree, shared):
            base = shared
    earlier = git.text_or_empty("merge-base", base, *heads)
    if not earlier or earlier == base:
        return base
    # It went back to an older commit, or it rewrote the user's last one. The smaller difference tells which.
    return min(base, earlier, key=lambda commit: len(changes_between(git, commit, tree)))


def keep_abandoned_commits(worktree: Worktree, git: Git, left: list[str], *, head: str, tree: str, base: str) -> None:
    """Name the agent's commits that its final work lacks, and put them on a branch if they are on none.

    The commits looked at are those in `left`, and those of the agent's that the reflog shows HEAD to have left.
    """
    log = _reflog(git)
    made_here = {commit for commit, what in log if what.startswith(_MAKING_A_COMMIT)}
    moves = itertools.pairwise(log)
    left = left + [before for (_, what), (before, _) in moves if what.startswith("checkout") and before in made_here]
    for commit in dict.fromkeys(left):
        if commit in worktree.notes.examined or git.descends_from(head or base, commit):
            continue
        worktree.notes.examined.append(commit)
        start = git.text_or_empty("merge-base", base, commit) or git.empty_tree()
        if contains_work(git, tree, commit, changes_between(git, start, commit)):
            continue
        holders = git.lines("branch", "--format=%(refname:lstrip=2)", "--list", "*", "--contains", commit)
        branch = next((name for name in holders if name != worktree.place.branch), "")
        if not branch:
            branch = f"{worktree.place.branch}-kept-{commit[:8]}"
            git.output("update-ref", f"refs/heads/{branch}", commit)
        where = "" if git.folder == worktree.folder else f" of {git.folder.relative_to(worktree.folder)}"
        worktree.notes.remark(
            f"The agent left commit {commit[:8]} out of its work. It is on the branch {branch}{where}."
        )


def _is_the_jobs_own(worktree: Worktree, commit: str) -> bool:
    """The target can hold the job's work already, if someone has merged it by hand."""
    place = worktree.place
    if place.last_commit not in ("", place.base) and worktree.git.descends_from(commit, place.last_commit):
        return True
    return any(each == commit and what.startswith(_MAKING_A_COMMIT) for each, what in _reflog(worktree.git))


def _reflog(git: Git) -> list[tuple[str, str]]:
    """Newest first: where HEAD came to be, and why."""
    lines = git.text_or_empty("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--").split("\n")
    return [(commit, what) for commit, _, what in (line.partition(" ") for line in lines)]
