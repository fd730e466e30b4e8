"""Keeping a job's steps out of its sandbox while a person has `job shell` open.

They would share one home and one Git directory, and whichever ended first would take that from under the other.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from supervisor_agents.sandbox.folders import Folders
from supervisor_proto.runtime.errors import WrongStatus


@contextmanager
def held(folders: Folders) -> Iterator[None]:
    folders.lasting.mkdir(parents=True, exist_ok=True)
    with _path(folders).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def check_is_free(folders: Folders) -> None:
    with suppress(FileNotFoundError), _path(folders).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WrongStatus("A `job shell` is open in its sandbox. Leave that with `exit`, and try again.") from None


def _path(folders: Folders) -> Path:
    return folders.lasting / "shell.lock"
