"""What writing, moving and deleting a file have in common."""

import hashlib
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from supervisor_agents.files.allowed import AllowedPaths, ToolError, open_regular

_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_locks_guard = threading.Lock()


@contextmanager
def locked(*paths: Path) -> Iterator[None]:
    """Two sessions may share a root. Without this, both could find a file unchanged and one write would be lost."""
    with _locks_guard:
        # Always in the same order, so that two moves cannot wait for each other.
        locks = [_locks.setdefault(path, threading.Lock()) for path in sorted(set(paths))]
    with ExitStack() as held:
        for lock in locks:
            held.enter_context(lock)
        yield


def name_to_record(allowed: AllowedPaths, path: Path) -> str:
    """The path from the root, as the journal stores it."""
    name = allowed.relative(path)
    if allowed.root / name != path:
        raise ToolError(f"{name} is a name that is not UTF-8, so a change to it could not be recorded.")
    return name


def fingerprint(path: Path) -> str:
    """The SHA-256 of a file, or one that stands for a link or a folder. Empty if there is nothing."""
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return ""
    if stat.S_ISLNK(mode):
        return hashlib.sha256(b"\0link\0" + os.fsencode(os.readlink(path))).hexdigest()
    if stat.S_ISDIR(mode):
        return hashlib.sha256(b"\0folder\0").hexdigest()
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync_folder(folder: Path) -> None:
    # The change is made by now, so a file system that cannot sync a folder must not turn it into a failure.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
