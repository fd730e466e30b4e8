"""The files in a worktree that no commit holds, and which of them are the agent's work."""

import filecmp
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from supervisor_agents.worktrees import caches
from supervisor_agents.worktrees.notes import Notes
from supervisor_proto.runtime import limits

# Beyond either limit, a file is known by its size and time alone.
_MOST_FILES_HASHED = 2000
_MOST_BYTES_HASHED = limits.MIB


@dataclass
class Untracked:
    # Each file, with the outermost untracked folder that it is in, or else itself.
    files: dict[str, str] = field(default_factory=dict)
    package_folders: list[str] = field(default_factory=list)

    def add(self, top: Path, outermost: str) -> None:
        self.files |= dict.fromkeys(self._walk(top, outermost.removesuffix("/")), outermost)

    def _walk(self, top: Path, path: str) -> Iterator[str]:
        full = top / path
        is_folder = full.is_dir() and not full.is_symlink()
        if full.is_dir() and caches.holds_packages(full):
            self.package_folders += [path] if is_folder else []
        elif caches.has_cache_name(full.name):
            return
        elif not is_folder:
            yield path
        elif full.name == ".git":
            # This one file changes with every commit.
            yield from [f"{path}/logs/HEAD"] if (full / "logs" / "HEAD").exists() else []
        elif not caches.is_tagged_cache(full):
            try:
                names = os.listdir(full)
            except PermissionError:
                yield path
                return
            for name in names:
                yield from self._walk(top, f"{path}/{name}")


def attribute_to_command(top: Path, found: Untracked, notes: Notes, *, may_be_a_persons: bool) -> None:
    """After the set-up or the check, note the files that it touched as generated.

    A stray stays the agent's, unless the command had made it in the first place and has now made it again.
    """
    touched = [path for path in found.files if not _is_as_noted(top, path, notes)]
    for path, mark in _fingerprints(top, touched).items():
        is_regenerated = path in notes.generated and path not in notes.copies
        if path in notes.strays and not is_regenerated:
            notes.strays[path] = mark
        else:
            notes.generated[path] = mark
            notes.strays.pop(path, None)
            if may_be_a_persons:
                notes.strays[path] = mark


def attribute_to_agent(top: Path, found: Untracked, notes: Notes) -> None:
    """After the agent, every untracked file is a stray, unless it is a generated one that has not changed."""
    made = [path for path in found.files if not is_as_generated(top, path, notes)]
    notes.strays = _fingerprints(top, made)
    for folder in found.package_folders if notes.step_began_ns else []:
        edited = [str(path.relative_to(top)) for path in caches.edited_by_hand(top / folder, notes.step_began_ns)]
        notes.patched = sorted({*notes.patched, *edited})[: limits.GIT_PATHS]


def is_as_generated(top: Path, path: str, notes: Notes) -> bool:
    """Whether it was copied in, or left by the set-up or the check, and has not changed since."""
    return _matches(top / path, notes.generated.get(path, ""))


def note_copies(top: Path, paths: list[str], notes: Notes) -> None:
    notes.copies = paths
    notes.generated |= _fingerprints(top, paths)


def strays(top: Path, users_checkout: Path, found: Untracked, notes: Notes) -> list[str]:
    """The agent's work that exists only here. A folder that is wholly the agent's stands for its files."""
    shared_folders = {outermost for path, outermost in found.files.items() if path in notes.generated}
    named = set()
    for path in [*(notes.strays.keys() & found.files.keys()), *notes.patched]:
        if os.path.lexists(top / path) and not _user_has_same(top / path, users_checkout / path):
            outermost = found.files.get(path, path)
            named.add(path if outermost in shared_folders else outermost)
    return sorted(named)


def notes_from_lists(top: Path, lists: dict[str, set[str]]) -> Notes:
    """Version 0.1.0 did not watch generated files, so they are taken to be as they were left."""
    found = Untracked()
    for path in lists["generated"] | lists["left-out"]:
        found.add(top, path)
    notes = Notes(conflicts=dict.fromkeys(lists["conflicts"], ""), is_from_first_release=True)
    notes.generated = _fingerprints(top, found.files)
    # Each is "size,time path". A copy has one for each state in which it held nobody's work.
    for stamp, _, path in (each.partition(" ") for each in sorted(lists["copies"])):
        mark = stamp.replace(",", " ") + " "
        if path not in notes.copies or _matches(top / path, mark):
            notes.generated[path] = mark
        notes.copies.append(path)
    return notes


def _is_as_noted(top: Path, path: str, notes: Notes) -> bool:
    return _matches(top / path, notes.strays.get(path) or notes.generated.get(path, ""))


def _user_has_same(here: Path, users_own: Path) -> bool:
    with suppress(OSError):
        return here.is_file() and not here.is_symlink() and filecmp.cmp(here, users_own, shallow=False)
    return False


def _fingerprints(top: Path, paths: Iterable[str]) -> dict[str, str]:
    """A fingerprint for each path: its size, its time and perhaps a digest."""
    marks = {}
    for number, path in enumerate(paths):
        digest = _digest(top / path) if number < _MOST_FILES_HASHED else ""
        marks[path] = f"{size_and_time(top / path)} {digest}"
    return marks


def _matches(path: Path, fingerprint: str) -> bool:
    stamp, _, digest = fingerprint.rpartition(" ")
    return stamp == size_and_time(path) or bool(digest and digest == _digest(path))


def size_and_time(path: Path) -> str:
    try:
        found = path.lstat()
    except OSError:
        return "gone"
    return f"{found.st_size} {found.st_mtime_ns}"


def _digest(path: Path) -> str:
    with suppress(OSError):
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= _MOST_BYTES_HASHED:
            return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    return ""
