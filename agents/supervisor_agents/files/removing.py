"""Removing what a job has left, whatever its permissions."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def remove_path(path: Path) -> None:
    """A file, a link or a whole folder, if it is there. Raises OSError."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    # Go's module cache, for one, is left read-only.
    with suppress(OSError):
        path.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(path):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(path)
