"""Merging the target into a job's worktree, for good or only to check the result, without harming what is there.

Git refuses to merge over a changed file, and overwrites an ignored one without a word. So files that are in the way are
first parked in the scratch folder. A crash can leave them there, and the next call puts them back.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import submodules
from supervisor_agents.git.history import has_landed, make_commit
from supervisor_agents.git.runner import Git
from supervisor_agents.git.squashes import squashed_into
from supervisor_agents.git.trees import changes_between, null_separated, readable
from supervisor_agents.worktrees.attribution.snapshot import Survey, surveying
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.v1.worktrees_pb2 import ACTOR_SET_UP, ACTOR_UNSPECIFIED


def is_staged(worktree: Worktree) -> bool:
    return (worktree.scratch / "staged").exists()


def mark_staged(worktree: Worktree) -> None:
    """From here on, `unstage` can bring back the worktree as it is now."""
    shutil.rmtree(_parked(worktree), ignore_errors=True)
    for path in worktree.notes.withheld:
        if os.path.isfile(worktree.folder / path) and not _is_behind_a_link(worktree, path):
            shutil.copy2(worktree.folder / path, _parking_place(worktree, path), follow_symlinks=False)
    (worktree.scratch / "staged").touch()


def staged_commit(worktree: Worktree) -> str:
    if not is_staged(worktree):
        raise WrongStatus("Something else has used the job's worktree meanwhile, and nothing was merged. Try again.")
    return (worktree.scratch / "staged").read_text()


def set_staged(worktree: Worktree, commit: str) -> None:
    """The files must be those of `commit` already."""
    worktree.git.output("reset", "--quiet", commit, "--")
    (worktree.scratch / "staged").write_text(commit)


def hooks_folder(worktree: Worktree) -> Path:
    """What a commit hook is given, and gives back. A sandbox can write in it."""
    return worktree.scratch / "hooks"


def unstage(worktree: Worktree, *, after_a_crash: bool) -> None:
    """Put the worktree back on its branch, if a merge was staged in it."""
    if not is_staged(worktree):
        # With MERGE_HEAD, the merge that they were parked for has replaced them.
        if _parked(worktree).exists() and not worktree.git.commit_of("MERGE_HEAD"):
            unpark(worktree)
        discard_parked(worktree)
        return
    if after_a_crash:
        _keep_edits(worktree)
    worktree.git.output("checkout", "--quiet", "--force", worktree.place.branch, "--")
    submodules.check_out(worktree.git, worktree.repository)
    unpark(worktree)
    notes = worktree.notes
    for path, change in notes.withheld.items():
        is_a_file_here = not os.path.isdir(worktree.folder / path) and not _is_behind_a_link(worktree, path)
        if not change.new.exists and is_a_file_here:
            (worktree.folder / path).unlink(missing_ok=True)
    # Whatever else is new was left by the set-up or the check of the merge.
    notes.actor = ACTOR_SET_UP
    with surveying(worktree, command_has_ended=not after_a_crash):
        notes.actor, notes.step_began_ns, notes.stash = ACTOR_UNSPECIFIED, 0, []
    worktree.save_notes()
    remove_path(hooks_folder(worktree))
    (worktree.scratch / "staged").unlink()
    discard_parked(worktree)


def commit_to_merge(worktree: Worktree, target: str) -> str:
    """The target, or a stand-in for it that tells Git that the job's base has landed there.

    A job may start from another's branch, which is then squashed or signed on its way into the target. Git would not
    know that the two sides share that work, and would find conflicts in it.
    """
    git, base = worktree.git, worktree.place.base
    fork = git.text_or_empty("merge-base", base, target)
    if fork in ("", base):
        return target
    # In a longer chain, only the first jobs may have landed.
    landed = [base] if has_landed(git, base, fork, target) else squashed_into(git, target, base)
    if not landed:
        return target
    parents = [target, *git.lines("merge-base", "--independent", *landed)]
    return make_commit(git, git.tree_of(target), parents, f"Note that {worktree.place.target} has this work\n")


def in_the_way(worktree: Worktree, survey: Survey, incoming: str) -> list[str]:
    """The files that are on disk but not committed, where merging `incoming` would write."""
    git = worktree.git
    written = changes_between(
        git, git.text_or_empty("merge-base", "HEAD", incoming) or git.empty_tree(), incoming
    ).keys()
    folders = {str(folder) for path in written for folder in Path(path).parents}
    return [
        path
        for path in [*survey.untracked.files, *worktree.notes.withheld]
        if path in written or path in folders or any(str(folder) in written for folder in Path(path).parents)
        if os.path.lexists(worktree.folder / path) and not _is_inside_submodule(survey, path)
        if not _is_behind_a_link(worktree, path)
    ]


def merge_around(worktree: Worktree, incoming: str, obstacles: list[str]) -> list[str]:
    """Merge without committing, with `obstacles` parked. Returns the paths that conflict."""
    git = worktree.git
    for path in obstacles:
        shutil.move(worktree.folder / path, _parking_place(worktree, path))
    conflicts = []
    for path in merge(git, "--no-commit", "--no-ff", incoming):
        conflicts += _merge_submodule(worktree, path, incoming)
    # A file that both sides changed alike is not written again.
    missing = [path for path in obstacles if path in worktree.notes.withheld and path not in conflicts]
    git.run("checkout-index", "--quiet", "-z", "--stdin", stdin=null_separated(missing))
    return conflicts


def merge(git: Git, *args: str) -> list[str]:
    """Run `git merge`. Returns the paths that conflict."""
    quiet = ("--no-edit", "--no-autostash", "--no-verify-signatures", "--no-gpg-sign")
    done = git.with_identity().run("merge", *quiet, *args)
    conflicts = unmerged(git) if done.returncode else []
    if done.returncode and not conflicts:
        raise git.failure(done)
    return conflicts


def unmerged(git: Git) -> list[str]:
    return list(dict.fromkeys(record.partition("\t")[2] for record in git.records("ls-files", "--unmerged")))


def readable_paths(paths: Iterable[str]) -> list[str]:
    return [readable(path) for path in paths]


def unpark(worktree: Worktree) -> None:
    parked = _parked(worktree)
    for folder, folders, files in os.walk(parked):
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        for name in [*files, *links]:
            home = worktree.folder / Path(folder, name).relative_to(parked)
            # The check may have put a link in the place of a folder, and that could lead anywhere.
            for above in reversed(home.relative_to(worktree.folder).parents[:-1]):
                if (worktree.folder / above).is_symlink():
                    (worktree.folder / above).unlink()
            home.parent.mkdir(parents=True, exist_ok=True)
            home.unlink(missing_ok=True)
            shutil.move(Path(folder, name), home)


def discard_parked(worktree: Worktree) -> None:
    shutil.rmtree(_parked(worktree), ignore_errors=True)


def _merge_submodule(worktree: Worktree, path: str, incoming: str) -> list[str]:
    """Git will not merge two moves of a submodule's pointer. Returns what still conflicts: for a file, the file."""
    git = worktree.git
    inner, theirs = (
        submodules.checked_out_at(git, path),
        git.text_or_empty("rev-parse", "--verify", f"{incoming}:{path}"),
    )
    users_inner = submodules.users_copy(worktree.repository, path, submodules.declared(git).get(path, path))
    if not (inner and users_inner and theirs and users_inner.commit_of(theirs)):
        return [path]
    submodules.copy_commit(users_inner, theirs, to=inner, branch="")
    inner.output("update-ref", "--no-deref", "HEAD", "HEAD")
    if inside := merge(inner, "--ff", theirs):
        if is_staged(worktree):
            inner.output("merge", "--abort")
        return [path, *(f"{path}/{each}" for each in inside)]
    submodules.copy_commit(inner, inner.commit_of("HEAD"), to=users_inner, branch=worktree.branch_ref)
    git.output("update-index", "--", path)
    return []


def _keep_edits(worktree: Worktree) -> None:
    """Someone may have worked on in the worktree, not knowing that it was off its branch."""
    git, staged = worktree.git, staged_commit(worktree)
    edited = set(git.records("diff", "--name-only", "--ignore-submodules", staged, "--")) if staged else set()
    if edited - worktree.notes.withheld.keys():
        commit = git.with_identity().text("stash", "create") or git.commit_of("HEAD")
        branch = f"{worktree.place.branch}-kept-{commit[:8]}"
        git.output("update-ref", f"refs/heads/{branch}", commit)
        worktree.notes.remark(f"Changes made after a merge was cut short are on the branch {branch}.")


def _is_behind_a_link(worktree: Worktree, path: str) -> bool:
    return any((worktree.folder / above).is_symlink() for above in Path(path).parents[:-1])


def _is_inside_submodule(survey: Survey, path: str) -> bool:
    return any(f"{path}/".startswith(submodule.prefix) for submodule in survey.snapshot.submodules)


def _parked(worktree: Worktree) -> Path:
    return worktree.scratch / "parked"


def _parking_place(worktree: Worktree, path: str) -> Path:
    place = _parked(worktree) / path
    place.parent.mkdir(parents=True, exist_ok=True)
    place.unlink(missing_ok=True)
    return place
