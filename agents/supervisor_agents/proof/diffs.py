"""A job's change as a person reads it, file by file.

Asking Git for the whole patch and cutting it would read a 200 MB dump in order to drop it. So the files are first
listed with their sizes, which costs no content. Only those that fit the limits are then named to Git for a patch.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import PLAIN_DIFF, Entry, null_separated, readable
from supervisor_agents.proof.change import JobChange
from supervisor_agents.proof.roles import Role
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import GitFailed, NotFound
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import diffs_pb2 as api
from supervisor_proto.v1.git_pb2 import CHANGE_KIND_ADDED, CHANGE_KIND_DELETED, CHANGE_KIND_MODIFIED

_GENERATED = re.compile(
    r"""
      \.lock$ | -lock\.(json|yaml)$ | (^|/)(go\.sum|npm-shrinkwrap\.json|node_modules/.*)$
    | \.min\.(js|css)$ | \.(js|css)\.map$ | _pb2(_grpc)?\.pyi?$ | \.pb(\.gw)?\.(go|cc|h)$ | \.generated\.\w+$
    """,
    re.VERBOSE,
)
_ROLES = {Role.TEST: api.FILE_ROLE_TEST, Role.CONFIGURATION: api.FILE_ROLE_CONFIGURATION}
_NEVER_SENT = (api.FOLD_BINARY, api.FOLD_TOO_LARGE)
_SECTION = re.compile(rb"^diff --git ", re.MULTILINE)
_OBJECT_IDS = re.compile(rb"^index (\w+)\.\.(\w+)", re.MULTILINE)


class _Changed(NamedTuple):
    path: str
    # The same as `path`, unless it was renamed.
    old_path: str
    old: Entry
    new: Entry


def read_diff(change: JobChange, query: api.DiffQuery) -> api.Diff:
    # Git takes a file above this size for binary, and then does not read it.
    git = change.git.with_config({"core.bigFileThreshold": str(limits.DIFF_FILE_BYTES)})
    old, new = _older_side(git, change.base, query.since), change.tree
    if not git.succeeds("cat-file", "-e", new):
        raise GitFailed("Git no longer has this job's work: its branch was removed, and then collected as garbage.")

    changed = _list_changes(git, old, new, "--find-renames=100%")
    sizes = _sizes(git, changed)
    # To find a file that was renamed and edited, Git reads each one that was added or deleted.
    can_read_all = max(sizes.values(), default=0) <= limits.DIFF_FILE_BYTES
    renames = "--find-renames" if can_read_all else "--find-renames=100%"
    if can_read_all:
        changed = _list_changes(git, old, new, renames)
    chosen = _choose(changed, query.paths)

    counts = _line_counts(git, old, new, renames, chosen if query.paths else [])
    generated = set() if query.paths else _generated(git, [each.path for each in chosen])
    files = {each: _describe(change, each, sizes) for each in chosen}
    for each, file in files.items():
        lines = counts.get(each.path)
        file.insertions, file.deletions = lines or (0, 0)
        file.fold = _fold(file, is_text=bool(lines), is_generated=each.path in generated, is_named=bool(query.paths))

    if query.sources:
        _add_sources(git, list(files.values()))
    else:
        _defer_what_does_not_fit(list(files.values()))
        wanted = {each: file for each, file in files.items() if not file.fold and file.insertions + file.deletions}
        for each, patch in _patches(git, old, new, list(wanted)):
            if len(patch) > limits.DIFF_FOLD_BYTES and not query.paths:
                wanted[each].fold = api.FOLD_LARGE
            else:
                wanted[each].patch = patch.decode(errors="backslashreplace")
    return api.Diff(old=old, new=new, files=files.values(), file_count=len(changed))


def _older_side(git: Git, base: str, since: str) -> str:
    """After a rebase, the earlier commit is given the same target, or the target's work would pass for the job's."""
    if not since or git.descends_from(since, base):
        return since or base
    # It prints the tree even if there are conflicts. Git before 2.38 prints nothing.
    merged = git.run("merge-tree", "--write-tree", since, base).stdout.decode(errors="replace").partition("\n")[0]
    return merged if re.fullmatch(r"[0-9a-f]{40,64}", merged) else since


def _list_changes(git: Git, old: str, new: str, renames: str) -> list[_Changed]:
    records = iter(git.records("diff-tree", *PLAIN_DIFF, renames, "--raw", old, new))
    changed = []
    for header in records:
        old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
        old_path = next(records)
        path = next(records) if status.startswith("R") else old_path
        changed.append(_Changed(path, old_path, Entry(old_mode, old_id), Entry(new_mode, new_id)))
    return changed


def _sizes(git: Git, changed: Sequence[_Changed]) -> dict[str, int]:
    entries = [entry for each in changed for entry in (each.old, each.new) if entry.exists and not entry.is_submodule]
    asked = "".join(f"{entry.object_id}\n" for entry in entries).encode()
    answers = git.text("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=asked)
    return {object_id: int(size) for object_id, size in map(str.split, answers.splitlines()) if size.isdigit()}


def _choose(changed: list[_Changed], paths: Sequence[str]) -> list[_Changed]:
    if not paths:
        return changed[: limits.GIT_PATHS]
    by_name = {readable(each.path): each for each in changed}
    if missing := [path for path in paths if path not in by_name]:
        raise NotFound(f"The diff has no file {some(missing)}.", field="paths")
    return [by_name[path] for path in dict.fromkeys(paths)]


def _pathspecs(changed: Sequence[_Changed]) -> list[str]:
    return list(dict.fromkeys(path for each in changed for path in (each.old_path, each.path)))


def _line_counts(git: Git, old: str, new: str, renames: str, only: Sequence[_Changed]) -> dict[str, tuple[int, int]]:
    """Insertions and deletions, by path. A binary file has none."""
    records = iter(git.records("diff-tree", *PLAIN_DIFF, renames, "--numstat", old, new, "--", *_pathspecs(only)))
    counts = {}
    for record in records:
        insertions, deletions, path = record.split("\t", 2)
        if not path:  # A rename has its two paths in records of their own.
            _, path = next(records), next(records)
        if insertions.isdigit():
            counts[path] = int(insertions), int(deletions)
    return counts


def _generated(git: Git, paths: list[str]) -> set[str]:
    """Attributes are read from the user's checkout, so an agent cannot fold a file away by adding one."""
    answer = git.output("check-attr", "-z", "--stdin", "linguist-generated", stdin=null_separated(paths))
    records = os.fsdecode(answer).split("\0")[:-1]
    return {
        path
        for path, value in zip(records[::3], records[2::3], strict=True)
        if value in ("set", "true") or (value == "unspecified" and _GENERATED.search(path))
    }


def _describe(change: JobChange, changed: _Changed, sizes: dict[str, int]) -> api.FileDiff:
    file = api.FileDiff(path=readable(changed.path), kind=CHANGE_KIND_MODIFIED)
    if changed.old_path != changed.path:
        file.old_path = readable(changed.old_path)
    if not changed.old.exists:
        file.kind = CHANGE_KIND_ADDED
    elif not changed.new.exists:
        file.kind = CHANGE_KIND_DELETED
    file.role = _ROLES.get(change.roles.of(changed.path, is_new=not changed.old.exists), api.FILE_ROLE_CODE)
    for version, entry in ((file.old, changed.old), (file.new, changed.new)):
        if entry.exists:
            version.mode, version.object_id = entry
            version.size_bytes = sizes.get(entry.object_id, 0)
    return file


def _fold(file: api.FileDiff, *, is_text: bool, is_generated: bool, is_named: bool) -> api.Fold.ValueType:
    lines = file.insertions + file.deletions
    if file.old.object_id == file.new.object_id:
        return api.FOLD_UNSPECIFIED
    if max(file.old.size_bytes, file.new.size_bytes) > limits.DIFF_FILE_BYTES or lines > limits.DIFF_FILE_LINES:
        return api.FOLD_TOO_LARGE
    if not is_text:
        return api.FOLD_BINARY
    if is_generated:
        return api.FOLD_GENERATED
    is_large = lines > limits.DIFF_FOLD_LINES or abs(file.new.size_bytes - file.old.size_bytes) > limits.DIFF_FOLD_BYTES
    return api.FOLD_LARGE if is_large and not is_named else api.FOLD_UNSPECIFIED


def _defer_what_does_not_fit(files: Sequence[api.FileDiff]) -> None:
    """The first always fits, so that asking again for what was deferred comes to an end."""
    lines = size = 0
    for position, file in enumerate(each for each in files if not each.fold):
        lines += file.insertions + file.deletions
        size += file.old.size_bytes + file.new.size_bytes
        is_full = lines > limits.DIFF_PAGE_LINES or size > limits.DIFF_PAGE_BYTES or position >= limits.DIFF_PAGE_FILES
        if is_full and position > 0:
            file.fold = api.FOLD_DEFERRED


def _patches(git: Git, old: str, new: str, changed: Sequence[_Changed]) -> Iterator[tuple[_Changed, bytes]]:
    """From one run of Git. Its sections are told apart by their object ids, which unlike paths are never quoted."""
    if not changed:
        return
    flags = (*PLAIN_DIFF, "--find-renames", "--patch", "--full-index")
    by_ids = {}
    for section in _SECTION.split(git.output("diff-tree", *flags, old, new, "--", *_pathspecs(changed))):
        if ids := _OBJECT_IDS.search(section):
            by_ids[ids[1].decode(), ids[2].decode()] = _hunks(section)
    for each in changed:
        yield each, by_ids.get((each.old.object_id, each.new.object_id)) or _patch_alone(git, old, new, each)


def _patch_alone(git: Git, old: str, new: str, changed: _Changed) -> bytes:
    """For a file that Git gave in two sections, as it does one that became a link."""
    patch = git.output("diff-tree", *PLAIN_DIFF, "--patch", old, new, "--", *_pathspecs([changed]))
    return b"".join(map(_hunks, _SECTION.split(patch)))


def _hunks(section: bytes) -> bytes:
    start = section.find(b"\n@@ ")
    return section[start + 1 :] if start >= 0 else b""


def _add_sources(git: Git, files: Sequence[api.FileDiff]) -> None:
    wanted, size = [], 0
    for version in (version for file in files if file.fold not in _NEVER_SENT for version in (file.old, file.new)):
        fits = version.size_bytes <= limits.DIFF_SOURCE_BYTES and size + version.size_bytes <= limits.DIFF_PAGE_BYTES
        if Entry(version.mode, version.object_id).is_file and fits:
            wanted.append(version)
            size += version.size_bytes
    # Each answer is a line that names the object, its content, and a newline.
    answers = git.output("cat-file", "--batch", stdin="".join(f"{each.object_id}\n" for each in wanted).encode())
    end = -1
    for version in wanted:
        start = answers.index(b"\n", end + 1) + 1
        end = start + version.size_bytes
        version.text = answers[start:end].decode(errors="backslashreplace")
