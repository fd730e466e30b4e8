"""Copies of the record, made with SQLite's backup API.

Copying the file is no backup: while the kernel runs, the latest commits are in the -wal file beside it, and a young
record is wholly there. A copy made here is one file, from one moment. It is checked before it takes its name, so a
damaged record never pushes out the good copies that came before it.
"""

import os
import time
import uuid
from contextlib import closing
from pathlib import Path

import apsw

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import BadStateFile, StorageError
from supervisor_proto.runtime.server import state_file
from supervisor_proto.runtime.system.paths import StatePaths

DAILY, BEFORE_UPGRADE, REPLACED = "daily", "before-upgrade", "replaced"


def copy(source: Path, target: Path) -> None:
    """Blocks, but holds up no writer.

    Raises BadStateFile if `source` is damaged, and then leaves `target` as it was.
    """
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with closing(state_file.open_reader(source)) as original, closing(apsw.Connection(str(draft))) as duplicate:
            with duplicate.backup("main", original, "main") as backup:
                backup.step()
            duplicate.pragma("journal_mode", "delete")
            if faults := faults_in(duplicate):
                raise BadStateFile(f"{source} is damaged ({faults[0]}), so it was not copied.")
        put_in_place(draft, target)
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise BadStateFile(f"{source} is damaged or is no database ({error}), so it was not copied.") from None
    except (apsw.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StorageError(f"Could not copy {source} to {target}: {cause}.") from None
    finally:
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)


def faults_in(connection: apsw.Connection, *, is_thorough: bool = True) -> list[str]:
    """A check that is not thorough leaves out whether the indexes agree with their tables."""
    try:
        pragma = "integrity_check" if is_thorough else "quick_check"
        said = [" ".join(str(line).split()) for (line,) in connection.execute(f"PRAGMA {pragma}(10)")]
    except apsw.Error as error:
        return [str(error)]
    return [] if said == ["ok"] else said


def put_in_place(draft: Path, target: Path) -> None:
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


def new_path(paths: StatePaths, kind: str) -> Path:
    paths.backups.mkdir(exist_ok=True)
    stem = f"{kind}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    taken = len(list(paths.backups.glob(f"{stem}*.db")))
    return paths.backups / (f"{stem}.{taken + 1}.db" if taken else f"{stem}.db")


def kept(paths: StatePaths, kind: str) -> list[Path]:
    """Oldest first."""
    return sorted(paths.backups.glob(f"{kind}-*.db"), key=lambda path: path.stat().st_mtime_ns)


def keep_another(paths: StatePaths, kind: str) -> None:
    copy(paths.database, new_path(paths, kind))
    for old in kept(paths, kind)[: -limits.BACKUPS_KEPT]:
        old.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
