"""What makes a state file the kernel's: its mark and its migrations."""

from collections.abc import Callable
from pathlib import Path

import apsw

from supervisor_proto.runtime.server import state_file

OWNER = b"AgSv"
open_reader = state_file.open_reader


def migrations() -> list[str]:
    return state_file.read_migrations("supervisor_kernel.db")


def open_writer(path: Path, before_migrating: Callable[[], None] = lambda: None) -> apsw.Connection:
    return state_file.open_writer(path, OWNER, migrations(), before_migrating)
