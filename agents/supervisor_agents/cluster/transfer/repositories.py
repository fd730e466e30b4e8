"""The repositories at one end of a transfer, and what each of them holds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from supervisor_agents.git import submodules
from supervisor_agents.git.runner import Git
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import GitFailed
from supervisor_proto.v1.nodes_pb2 import ListHeldResponse, Parcel

_MOST_TIPS = 200


class Clone(NamedTuple):
    """A repository that is checked out in a job's worktree."""

    # As in Parcel.
    submodule: tuple[str, ...]
    git: Git
    # The one that outlasts the worktree: the user's own, or the mirror's.
    lasting: Git | None
    # None for the top.
    parent: "Clone | None" = None
    path: str = ""


def clones_in(worktree: Worktree) -> Iterator[Clone]:
    """Each comes after the one that it is in."""
    waiting = [Clone((), worktree.git, worktree.repository)]
    for clone in waiting:
        yield clone
        for path, name in submodules.declared(clone.git).items():
            if inner := submodules.checked_out_at(clone.git, path):
                lasting = submodules.users_copy(clone.lasting, path, name)
                waiting.append(Clone((*clone.submodule, name), inner, lasting, clone, path))


def in_mirror(worktree: Worktree, submodule: Sequence[str]) -> Git:
    """It may not exist yet."""
    top = Path(worktree.place.repository)
    if not submodule:
        return Git.of_checkout(worktree.workspace, top)
    folder = top / ".git"
    for name in submodule:
        if ".." in Path(name).parts or os.path.isabs(name):
            raise GitFailed(f"A submodule is named {name!r}, which Git does not allow.")
        folder = folder / "modules" / name
    return Git(worktree.workspace, folder, variables={"GIT_DIR": "."})


def held_at_home(worktree: Worktree) -> ListHeldResponse:
    # Before the job has a worktree.
    if not worktree.folder.exists():
        return ListHeldResponse(repositories=[_held((), worktree.repository)])
    return ListHeldResponse(repositories=[_held(clone.submodule, clone.git) for clone in clones_in(worktree)])


def held_in_mirror(worktree: Worktree) -> ListHeldResponse:
    git_dir = Path(worktree.place.repository, ".git")
    found = [()] if (git_dir / "HEAD").exists() else []
    return ListHeldResponse(
        repositories=[_held(each, in_mirror(worktree, each)) for each in [*found, *_submodules_under(git_dir)]]
    )


def lfs_path(store: Path, object_id: str) -> Path:
    return store / object_id[:2] / object_id[2:4] / object_id


def lfs_store(git: Git) -> Path:
    return git.common_dir() / (git.setting("lfs.storage") or "lfs") / "objects"


def _submodules_under(git_dir: Path) -> Iterator[tuple[str, ...]]:
    """A submodule's name may have slashes in it."""
    for parent, folders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files:
            folders.clear()
            name = os.path.relpath(parent, git_dir / "modules")
            yield (name,)
            yield from ((name, *inner) for inner in _submodules_under(Path(parent)))


def _held(submodule: Sequence[str], git: Git) -> Parcel.Repository:
    newest = ("--sort=-committerdate", f"--count={_MOST_TIPS}", "--format=%(objectname)")
    tips = [git.commit_of("HEAD"), *git.lines("for-each-ref", *newest, "refs/heads", "refs/held")]
    held = Parcel.Repository(submodule=submodule, commits=filter(None, dict.fromkeys(tips)))
    held.lfs_objects.extend(path.name for path in lfs_store(git).glob("??/??/*"))
    return held
