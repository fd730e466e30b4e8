"""Finding and making the place where a job works."""

import math
import os
import shutil
import time
from pathlib import Path, PurePosixPath

from supervisor_agents.git.commit_style import style_of
from supervisor_agents.git.runner import Git, disk_full
from supervisor_agents.shell.checks import ways_to_hide_a_failure
from supervisor_agents.worktrees import removal, staging, untracked
from supervisor_agents.worktrees.attribution import unfinished
from supervisor_agents.worktrees.attribution.snapshot import surveying
from supervisor_agents.worktrees.committing import check_out_submodules
from supervisor_agents.worktrees.landing import uncommitted_changes
from supervisor_agents.worktrees.patterns import matching, patterns
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import BadRoot, InvalidArgument, StorageError, WrongStatus
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import worktrees_pb2 as api

# About 5,000 files.
_LARGE_INDEX_BYTES = 400_000
_FILE_CLOCK_LAG_S = 0.02


def locate(request: api.LocatePlaceRequest) -> api.LocatePlaceResponse:
    root = Path(request.workspace.root)
    patterns(request.tests)
    found = api.LocatePlaceResponse(check_warnings=ways_to_hide_a_failure(request.check))
    if not any(os.path.lexists(folder / ".git") for folder in (root, *root.parents)):
        if not request.in_place:
            raise BadRoot(
                f"{root} is not in a Git repository, so it can have no worktree. Run `git init`, or add --in-place."
            )
        return found
    inside = Git(request.workspace, root)
    found.place.repository = inside.text("rev-parse", "--show-toplevel")
    found.prefix = inside.text("rev-parse", "--show-prefix")
    git = Git.of_checkout(request.workspace, found.place.repository)
    tracked = git.records("ls-files", "--recurse-submodules") if request.protect else []
    for pattern in request.protect:
        # With the `!` taken off, an exception too must name something.
        if not any(matching([pattern, pattern.removeprefix("!")], found.prefix, tracked)):
            found.unmatched.append(pattern)
    if request.in_place:
        return found

    base = "" if "\0" in request.base else git.commit_of(request.base or "HEAD")
    if not base:
        what = f"--base {one_line(request.base)!r} names no commit" if request.base else "There is no commit yet"
        raise InvalidArgument(f"{what} in {found.place.repository}.", field="base")
    if not git.succeeds("cat-file", "-e", f"{base}:{found.prefix}"):
        raise BadRoot(
            f"{root} is not in the commit {base[:8]}, so a worktree would lack it. Commit it, or add --in-place."
        )
    _check_branch_prefix(git, request.branch_prefix)
    is_branch = git.succeeds("show-ref", "--verify", "--quiet", f"refs/heads/{request.base}")
    found.place.target = request.base if is_branch else git.text("branch", "--show-current")
    found.place.base, found.place.worktree = base, os.path.realpath(request.worktrees)
    found.commit_style.CopyFrom(style_of(git, base))
    found.dirty = not request.base and bool(uncommitted_changes(git))
    return found


def _check_branch_prefix(git: Git, prefix: str) -> None:
    if "\0" in prefix or prefix.startswith("-") or not git.succeeds("check-ref-format", f"refs/heads/{prefix}name"):
        raise InvalidArgument(
            f"--branch-prefix {one_line(prefix)!r} cannot start a branch's name. Try one such as agent/.",
            field="branch_prefix",
        )
    for folder in PurePosixPath(f"{prefix}name").parents[:-1]:
        if git.commit_of(f"refs/heads/{folder}"):
            raise InvalidArgument(
                f"There is a branch named {folder}, so Git can have none under {prefix}. Give another --branch-prefix.",
                field="branch_prefix",
            )


def prepare(worktree: Worktree, request: api.PreparePlaceRequest) -> api.PreparePlaceResponse:
    # No agent has been here yet, so whatever an earlier try left is ours to remove.
    removal.remove_all(worktree)
    worktree.scratch.mkdir(parents=True)
    if worktree.is_in_place:
        return _prepare_in_place(worktree)
    try:
        return _prepare_worktree(worktree, request)
    except StorageError:
        # Free the space, which the kernel needs even to record this failure.
        removal.remove_all(worktree)
        raise disk_full(worktree.folder.parent) from None


def _prepare_in_place(worktree: Worktree) -> api.PreparePlaceResponse:
    git, notes = worktree.git, worktree.notes
    notes.half_done_before = unfinished.half_done_operation(git)
    notes.conflicts = dict.fromkeys(staging.unmerged(git), "")
    worktree.place.base = git.commit_of("HEAD") or git.empty_tree()
    with surveying(worktree) as survey:
        tree = survey.snapshot.tree
    notes.last_seen.clear()
    worktree.save_notes()
    return api.PreparePlaceResponse(base=tree, changes=api.Changes(tree=tree))


def _prepare_worktree(worktree: Worktree, request: api.PreparePlaceRequest) -> api.PreparePlaceResponse:
    git, place = worktree.git, worktree.place
    first, *others = request.after or [place.base]
    worktree.repository.output("worktree", "add", "--no-track", "-b", place.branch, place.worktree, first)
    for other in others:
        if conflicts := staging.merge(git, "--ff", other):
            raise WrongStatus(f"The jobs that it comes after conflict with each other in {some(conflicts)}.")
    check_out_submodules(worktree)
    copied = copy_untracked_files(worktree, list(request.copy))
    untracked.note_copies(worktree.folder, copied, worktree.notes)
    worktree.save_notes()
    _date_index_after_its_files(git)
    base = git.commit_of("HEAD")
    changes = api.Changes(tree=git.tree_of(base), commit=base, remarks=map(storable, worktree.notes.remarks))
    return api.PreparePlaceResponse(base=base, changes=changes, copied=len(copied))


def _date_index_after_its_files(git: Git) -> None:
    """Only for a checkout in which nothing has run yet.

    Git compares times in whole seconds, so it cannot trust a file from the same second as the index. It reads each such
    file again at every look, and after a checkout that is most of them. Waiting out the second once is cheaper.
    """
    index = git.git_dir() / "index"
    written = index.stat()
    if written.st_size > _LARGE_INDEX_BYTES:
        time.sleep(min(max(math.floor(written.st_mtime) + 1 + _FILE_CLOCK_LAG_S - time.time(), 0), 1.1))
        index.touch()


def copy_untracked_files(worktree: Worktree, wanted: list[str]) -> list[str]:
    source = worktree.repository
    listing = source.folder / ".worktreeinclude"
    if listing.is_file():
        # As for Git, a pattern is the bytes of a name, and a comment may be in any encoding.
        text = listing.read_text(encoding="utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise InvalidArgument(f"{listing} is not UTF-8 text. Save it as UTF-8.")
        wanted += text.splitlines()
    if not wanted:
        return []
    copied = []
    for path in filter(patterns(wanted).match_file, source.records("ls-files", "--others")):
        original, copy = source.folder / path, worktree.folder / path
        stays_inside = Path(os.path.realpath(copy.parent)).is_relative_to(worktree.folder)
        if any(original.is_relative_to(os.fsdecode(each)) for each in worktree.workspace.private_paths):
            continue
        if path.endswith("/") or os.path.lexists(copy) or not stays_inside:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_symlink() and original.readlink().is_relative_to(source.folder):
            # As `npm link` makes. Copied as it is, it would lead back to the user's code.
            copy.symlink_to(worktree.folder / original.readlink().relative_to(source.folder))
        else:
            shutil.copy2(original, copy, follow_symlinks=False)
        copied.append(path)
    return copied
