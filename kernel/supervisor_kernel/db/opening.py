"""Opening the record at a kernel's start, or saying what has become of it.

SQLite takes a missing or empty file for a new database. Starting afresh on one would hide a night's jobs, whose
worktrees are still on the disk, and the person would think them never run. So that is refused wherever there are signs
of an earlier record.
"""

import shlex
from contextlib import closing

import apsw

from supervisor_kernel.db import copies, schema
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import BadStateFile
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.text import one_line


def open_record(paths: StatePaths) -> apsw.Connection:
    _check_not_lost(paths)
    writer = schema.open_writer(
        paths.database, before_migrating=lambda: copies.keep_another(paths, copies.BEFORE_UPGRADE)
    )
    paths.record_mark.touch()
    return writer


def damaged(paths: StatePaths, how: object) -> BadStateFile:
    return _lost(paths, f"is damaged ({how})")


def _check_not_lost(paths: StatePaths) -> None:
    had_record = paths.record_mark.exists()
    has_worktrees = _has_worktrees(paths, had_record)
    if not paths.database.exists():
        if has_worktrees:
            raise _lost(paths, f"is missing, though {paths.worktrees} holds the worktrees of its jobs")
        return
    # SQLite would delete the -wal file of an empty one, and that may hold all that is left.
    size = paths.database.stat().st_size
    was_used = had_record or has_worktrees
    has_tables = size > 0 and _has_sound_tables(paths, size, is_known_to_be_ours=was_used)
    if was_used and not has_tables:
        raise _lost(paths, "has been emptied")


def _has_sound_tables(paths: StatePaths, size: int, *, is_known_to_be_ours: bool) -> bool:
    try:
        with closing(schema.open_reader(paths.database)) as reader:
            if not reader.execute("SELECT count(*) FROM sqlite_schema").get:
                return False
            # A larger one would slow every start. It is checked as it is read, and by each daily copy.
            faults = copies.faults_in(reader, is_thorough=False) if size <= limits.CHECKED_AT_START_BYTES else []
    except apsw.NotADBError as error:
        faults = [str(error)] if is_known_to_be_ours else []
    except apsw.CorruptError as error:
        faults = [str(error)]
    except apsw.Error:
        # Opening it to write will say why.
        return True
    if faults:
        raise damaged(paths, faults[0])
    return True


def _has_worktrees(paths: StatePaths, had_record: bool) -> bool:
    """Whether any may be this record's. Every state file in a folder keeps its worktrees in the same place."""
    has_neighbour = any(each.parent != paths.folder for each in paths.database.parent.glob("*.d/kernel.lock"))
    return (had_record or not has_neighbour) and any(paths.worktrees.glob("*/.git"))


def _lost(paths: StatePaths, what: str) -> BadStateFile:
    made = [*copies.kept(paths, copies.DAILY), *copies.kept(paths, copies.BEFORE_UPGRADE)]
    way_back = "There is no automatic copy. Run `agent-supervisor restore PATH` with one of yours"
    if made:
        latest = max(made, key=lambda path: path.stat().st_mtime_ns)
        way_back = f"Go back to the latest copy with `agent-supervisor restore {shlex.quote(str(latest))}`"
    return BadStateFile(
        f"The record {paths.database} {one_line(what, 400)}. The jobs' worktrees and branches are untouched.\n"
        f"{way_back}, or start afresh with `agent-supervisor restore --empty`."
    )
