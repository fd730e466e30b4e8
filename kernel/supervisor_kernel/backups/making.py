"""The copy that a person asks for, and the daily one."""

import asyncio
import logging
import os
import time
from pathlib import Path

from supervisor_kernel.db import copies, schema
from supervisor_kernel.db.database import Database
from supervisor_proto.runtime.errors import InvalidArgument, SupervisorError
from supervisor_proto.runtime.system.paths import StatePaths

log = logging.getLogger(__name__)

_DAY_S = 86_400
_LOOK_EVERY_S = 3600


def back_up(paths: StatePaths, wanted: str) -> Path:
    """Blocks. In a folder it gets a name of its own. It replaces an earlier copy, and nothing else."""
    if not os.path.isabs(wanted):
        raise InvalidArgument("The copy's path must be absolute.", field="path")
    target = Path(os.path.realpath(wanted))
    if target.is_dir():
        target /= f"{paths.database.stem}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.db"
    if target in paths.private or StatePaths(target).folder.exists():
        raise InvalidArgument(f"{target} is a state file that is in use. Choose another path.", field="path")
    if target.exists() and not _is_a_copy(target):
        raise InvalidArgument(f"{target} exists, and is not an earlier copy. Choose another path.", field="path")
    copies.copy(paths.database, target)
    return target


def _is_a_copy(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        header = file.read(72)
    # An empty one is what `mktemp` makes.
    return not header or header[68:] == schema.OWNER


async def back_up_daily_for_ever(db: Database, paths: StatePaths) -> None:
    while True:
        await back_up_if_due(db, paths)
        await asyncio.sleep(_LOOK_EVERY_S)


async def back_up_if_due(db: Database, paths: StatePaths) -> None:
    made = copies.kept(paths, copies.DAILY)
    if made and 0 <= time.time() - made[-1].stat().st_mtime < _DAY_S:
        return
    try:
        # A new record has nothing to lose yet, and its copy would push out an old one that has.
        if db.read.value("SELECT 1 FROM events WHERE kind != 'kernel' LIMIT 1"):
            await asyncio.to_thread(copies.keep_another, paths, copies.DAILY)
    except SupervisorError as error:
        log.error("no daily copy was made: %s", error)
