"""Keeping the user's stash.

Git has one stash for all worktrees, so an agent's `git stash pop` can take the user's entry. That cannot be prevented.
So the entries are noted before each step, and one that has gone afterwards is put back.
"""

import re

from supervisor_agents.git.trees import changes_between
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.text import one_line

_PATHS_COMPARED = 100
_BRANCH_IN_MESSAGE = re.compile(r"(?:WIP on|On) ([^:]+):")


def users_entries(worktree: Worktree) -> list[list[str]]:
    """Newest first: each one's commit and message. Other jobs' agents may be using the stash too."""
    jobs_folder = f"{worktree.folder.parent}/"
    entries = _entries(worktree)
    if not entries:
        return []
    branches = worktree.git.lines("for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", "refs/heads")
    of_jobs = {name for name, _, folder in (line.partition(" ") for line in branches) if folder.startswith(jobs_folder)}
    return [entry for entry in entries if _branch_of(entry[1]) not in of_jobs]


def restore_users_entries(worktree: Worktree) -> None:
    if not worktree.notes.stash:
        return
    present = {commit for commit, _ in _entries(worktree)}
    for commit, message in reversed(worktree.notes.stash):
        if commit not in present and not _is_in_users_checkout(worktree, commit):
            worktree.git.with_identity().output("stash", "store", f"--message={message}", commit)
            worktree.notes.remark(
                f"Your stash {one_line(message, 60)!r} was taken while the job worked, and has been put back. "
                "If the agent applied it, the diff has those changes too."
            )


def agents_entries(worktree: Worktree) -> list[str]:
    return [commit for commit, message in _entries(worktree) if _branch_of(message) == worktree.place.branch]


def _is_in_users_checkout(worktree: Worktree, stashed: str) -> bool:
    """Whether the user's checkout has the stash's changes. If so, it was the user who popped it."""
    paths = list(changes_between(worktree.git, f"{stashed}^", stashed))[:_PATHS_COMPARED]
    return bool(paths) and worktree.repository.succeeds("diff", "--quiet", stashed, "--", *paths)


def _entries(worktree: Worktree) -> list[list[str]]:
    listed = worktree.git.text_or_empty("log", "--walk-reflogs", "--format=%H %gs", "refs/stash", "--")
    return [line.split(" ", 1) for line in listed.split("\n") if line]


def _branch_of(message: str) -> str:
    found = _BRANCH_IN_MESSAGE.match(message)
    return found[1] if found else ""
