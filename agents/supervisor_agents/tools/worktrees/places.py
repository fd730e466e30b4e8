"""Finding, making and removing the place where a job works."""

import os
import shutil
from pathlib import Path

from supervisor_agents.tools.worktrees.checkout import Checkout
from supervisor_agents.tools.worktrees.work import Work, patterns, protected
from supervisor_proto.runtime.errors import BadRoot, InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1 import worktrees_pb2 as api


def locate(request: api.LocatePlaceRequest) -> api.LocatePlaceResponse:
    root = request.workspace.root
    git, found = Checkout(request.workspace, root, is_top=False), api.LocatePlaceResponse()
    if not any(os.path.lexists(folder / ".git") for folder in (Path(root), *Path(root).parents)):
        if not request.in_place:
            raise BadRoot(
                f"{root} is not in a Git repository, so it can have no worktree. Run `git init`, or add --in-place."
            )
        return found
    found.place.repository, found.prefix = (
        git.text("rev-parse", "--show-toplevel"),
        git.text("rev-parse", "--show-prefix"),
    )
    if request.protect:
        tracked = list(map(os.fsdecode, git.paths("ls-files", "--full-name", ":/")))
        # With the `!` taken off, an exception too must name something.
        found.unmatched.extend(
            each
            for each in request.protect
            if not any(protected([each, each.removeprefix("!")], found.prefix, tracked))
        )
    if request.in_place:
        return found
    name = request.base or "HEAD"
    if not (base := "\0" not in name and git.commit_of(name)):
        what = f"--base {one_line(name)!r} names no commit" if request.base else "There is no commit yet"
        raise InvalidArgument(f"{what} in {found.place.repository}.", field="base")
    if not git.succeeds("cat-file", "-e", f"{base}:{found.prefix}"):
        raise BadRoot(
            f"{root} is not in the commit {base[:8]}, so a worktree would lack it. Commit it, or add --in-place."
        )
    is_branch = git.succeeds("show-ref", "--verify", "--quiet", f"refs/heads/{request.base}")
    found.place.target = request.base if is_branch else git.text("branch", "--show-current")
    found.place.base, found.place.worktree = base, os.path.realpath(request.worktrees)
    found.dirty = not request.base and git.has_uncommitted_changes()
    return found


def prepare(request: api.PreparePlaceRequest) -> api.PreparePlaceResponse:
    place, prepared = request.place, api.PreparePlaceResponse()
    if not place.repository:
        return prepared
    work = Work(request.workspace, place)
    if place.branch:
        # No agent has been here yet, so whatever an earlier try left is ours to remove.
        _remove(work)
    work.scratch.mkdir(parents=True, exist_ok=True)
    if place.branch:
        first, *others = request.after or [place.base]
        Checkout(request.workspace, place.repository).output(
            "worktree", "add", "-b", place.branch, place.worktree, first
        )
        for other in others:
            if conflicts := work.git.merge(other):
                raise WrongStatus(
                    f"The jobs that it comes after conflict with each other in {', '.join(conflicts[:5])}."
                )
        prepared.copied = _copy_ignored_files(work, list(request.copy))
    work.start_index()
    tree = work.tree_now()
    work.strays(after_own_command=True)
    prepared.base = work.git.commit_of("HEAD") if place.branch else tree
    prepared.changes.CopyFrom(api.Changes(tree=tree, commit=place.branch and prepared.base))
    return prepared


def remove(request: api.RemovePlaceRequest) -> api.RemovePlaceResponse:
    work, place = Work(request.workspace, request.place), request.place
    if place.branch and not request.discard:
        _check_nothing_is_lost(work)
    _remove(work)
    return api.RemovePlaceResponse()


def _check_nothing_is_lost(work: Work) -> None:
    place, tips = work.place, []
    if not os.path.isdir(place.repository):
        raise WrongStatus(f"Its repository, {place.repository}, is gone, so nothing shows that its work was merged.")
    repository = Checkout(work.git.workspace, place.repository)
    if work.git.folder.exists() and (work.scratch / "index").exists():
        if work.tree_now(keep=False) != work.git.text("rev-parse", "HEAD^{tree}"):
            raise WrongStatus("Its worktree has changes that are not committed.")
        if edited := work.edited_copies():
            raise WrongStatus(f"It has edits to {one_line(', '.join(edited), 200)}, copied in and never committed.")
        if strays := work.strays(after_own_command=True):
            raise WrongStatus(f"The agent made {one_line(', '.join(strays), 200)}, which no commit holds.")
        tips.append(work.git.commit_of("HEAD"))
    for tip in filter(None, [*tips, repository.commit_of(f"refs/heads/{place.branch}")]):
        if tip != place.base and not repository.holds(f"refs/heads/{place.target}", tip):
            raise WrongStatus(f"Its work is not merged into {place.target or 'a branch'}.")


def _remove(work: Work) -> None:
    place = work.place
    if place.branch and os.path.isdir(place.repository):
        repository = Checkout(work.git.workspace, place.repository)
        # Not `worktree prune`, which would also forget a worktree of the user's on a disk that is not mounted.
        repository.run("worktree", "remove", "--force", "--force", place.worktree)
        if repository.commit_of(f"refs/heads/{place.branch}"):
            repository.output("branch", "-D", place.branch)
    for folder in [work.scratch, *([work.git.folder] if place.branch else [])]:
        shutil.rmtree(folder, ignore_errors=True)


def _copy_ignored_files(work: Work, wanted: list[str]) -> int:
    source = Checkout(work.git.workspace, work.place.repository)
    if (listing := source.folder / ".worktreeinclude").is_file():
        wanted += listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if not wanted:
        return 0
    matching, copied = patterns(wanted), []
    for path in source.paths("ls-files", "--others"):
        name = os.fsdecode(path)
        to = work.git.folder / name
        stays_inside = Path(os.path.realpath(to.parent)).is_relative_to(work.git.folder)
        if not name.endswith("/") and matching.match_file(name) and not os.path.lexists(to) and stays_inside:
            to.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source.folder / name, to, follow_symlinks=False)
            copied.append(path)
    work.remember("left-out", copied)
    work.watch_copies(copied)
    return len(copied)
