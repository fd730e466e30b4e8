"""Making commits, copying them with changes, and telling whether their work has landed somewhere."""

import os
from collections.abc import Callable, Sequence

from supervisor_agents.git.hunks import has_change
from supervisor_agents.git.runner import Git
from supervisor_agents.git.squashes import squashed_into
from supervisor_agents.git.trees import Change, changes_between

# How many of a branch's commits are searched for a squash, and by how many paths they are picked out.
_COMMITS_SEARCHED = 200
_PATHS_SEARCHED = 50


def make_commit(git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool = False) -> str:
    """Returns the new commit's id. No branch is moved."""
    flags = [word for parent in parents for word in ("-p", parent)]
    flags.append("--gpg-sign" if sign else "--no-gpg-sign")
    return git.with_identity().text("commit-tree", tree, *flags, stdin=os.fsencode(message))


def copy_commits(
    git: Git, tip: str, kept: Sequence[str], *, new_tree: Callable[[str], str] = str, sign: bool = False
) -> str:
    """Copy the commits that `tip` has and those in `kept` lack, with their authors and messages. Returns the new tip.

    `new_tree` is given each commit's tree. A commit that would come out the same is not copied.
    """
    copies: dict[str, str] = {}
    listed = git.lines("rev-list", "--reverse", "--topo-order", "--parents", tip, "--not", *kept, "--")
    for commit, *parents in map(str.split, listed):
        headers, _, message = os.fsdecode(git.output("cat-file", "commit", commit)).partition("\n\n")
        tree = headers.split()[1]
        copied_tree, copied_parents = new_tree(tree), [copies.get(parent, parent) for parent in parents]
        needs_signature = sign and "\ngpgsig" not in headers
        if (copied_tree, copied_parents) == (tree, parents) and not needs_signature:
            copies[commit] = commit
        else:
            as_author = git.with_variables(_author_of(git, commit))
            copies[commit] = make_commit(as_author, copied_tree, copied_parents, message, sign=sign)
    return copies.get(tip, tip)


def has_landed(git: Git, tip: str, base: str, branch: str) -> bool:
    """Whether `branch` has, or once had, the work from `base` to `tip`: merged, rebased, picked or squashed."""
    if git.descends_from(branch, tip) or tip in squashed_into(git, branch, tip):
        return True
    work = changes_between(git, base, tip)
    if not work:
        return True
    paths = list(work)[:_PATHS_SEARCHED]
    touching = git.lines("rev-list", "--reverse", "--full-history", branch, f"^{base}", "--", *paths)
    return any(contains_work(git, commit, tip, work) for commit in touching[:_COMMITS_SEARCHED])


def contains_work(git: Git, tree: str, tip: str, work: dict[str, Change]) -> bool:
    """Whether `tree` holds `work`, which is how `tip` differs from its base."""
    for path, difference in changes_between(git, tip, tree).items():
        if path not in work:
            continue
        before, after, found = work[path].old, work[path].new, difference.new
        if not (before.is_file and after.is_file and found.mode == after.mode):
            return False
        if not has_change(git, found.object_id, before=before.object_id, after=after.object_id):
            return False
    return True


def _author_of(git: Git, commit: str) -> dict[str, str]:
    fields = git.text("log", "-1", "--format=%an%n%ae%n%ad", "--date=raw", commit, "--").split("\n")
    return dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"), fields, strict=True))
