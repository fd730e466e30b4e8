"""Trees and indexes as plain data: which entry each path has, and how two of them differ."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from supervisor_agents.git.runner import Git

PLAIN_DIFF = ("-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")


class Entry(NamedTuple):
    mode: str
    object_id: str

    @property
    def exists(self) -> bool:
        return self.mode != "000000"

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


class Change(NamedTuple):
    old: Entry
    new: Entry


def changes_between(git: Git, old: str, new: str) -> dict[str, Change]:
    """Between two trees or commits, by path."""
    records = git.records("diff-tree", *PLAIN_DIFF, "--raw", old, new)
    changes = {}
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = header.removeprefix(":").split()
        changes[path] = Change(Entry(old_mode, old_id), Entry(new_mode, new_id))
    return changes


def set_entries(git: Git, entries: Mapping[str, Entry]) -> None:
    """In the index. An entry that does not exist removes its path."""
    if entries:
        listed = "".join(f"{entry.mode} {entry.object_id}\t{path}\0" for path, entry in entries.items())
        git.output("update-index", "-z", "--index-info", stdin=os.fsencode(listed))


def null_separated(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def identical_on_disk(git: Git, entries: Mapping[str, Entry]) -> set[str]:
    """The paths whose file is byte for byte the blob of its entry.

    Git can still call such a file modified: one that was committed with CRLF before `text` was set, for example.
    """
    # The paths are passed a line each, and one that begins with a quote would be unquoted.
    paths = [
        path
        for path, entry in entries.items()
        if entry.is_file and path.isprintable() and not path.startswith('"') and (git.folder / path).is_file()
    ]
    if not paths:
        return set()
    on_disk = git.text("hash-object", "--no-filters", "--stdin-paths", stdin=os.fsencode("\n".join(paths) + "\n"))
    return {path for path, found in zip(paths, on_disk.split(), strict=True) if found == entries[path].object_id}


def readable(path: str) -> str:
    """Bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")
