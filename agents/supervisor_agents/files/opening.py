"""Opening a path that has been resolved and checked, without following a link that has appeared in it since.

Our file tools run outside any sandbox, while the agent's commands run on inside it. One of those could put a link in
the place of a folder between the check and the use. So each folder on the way is opened from the one above it.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# With O_PATH, which only Linux has, a folder need not be readable.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def opened_folder(folder: Path, *, make_with_umask: int | None = None) -> Iterator[int]:
    """A descriptor, for `dir_fd`. The path must be absolute. With a umask, any folder that is missing is made."""
    descriptor = os.open("/", _FOLDER)
    try:
        for name in folder.parts[1:]:
            try:
                inner = _open_inner(descriptor, name, make_with_umask)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(folder)) from None
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def open_in_place(path: Path, flags: int) -> int:
    try:
        with opened_folder(path.parent) as folder:
            return os.open(path.name or ".", flags | os.O_NOFOLLOW, dir_fd=folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _open_inner(folder: int, name: str, umask: int | None) -> int:
    try:
        return os.open(name, _FOLDER, dir_fd=folder)
    except FileNotFoundError:
        if umask is None:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)
    made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    os.fchmod(made, 0o777 & ~umask | os.fstat(made).st_mode & stat.S_ISGID)
    return made
