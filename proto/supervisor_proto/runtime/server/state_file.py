"""Opening a state file: making sure that it is ours, and bringing it up to this version.

Only the process that owns a file may import this. Everyone else asks that process.
"""

import os
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import apsw

from supervisor_proto.runtime.errors import BadStateFile
from supervisor_proto.runtime.system.paths import not_ours
from supervisor_proto.runtime.system.platforms import system

_BUSY_TIMEOUT_MS = 10_000


def read_migrations(package: str, folder_name: str = "migrations") -> list[str]:
    """The nth takes the schema to version n. A released one is never edited."""
    scripts = [file for file in (files(package) / folder_name).iterdir() if file.name.endswith(".sql")]
    return [file.read_text(encoding="utf-8") for file in sorted(scripts, key=lambda file: file.name)]


def open_writer(
    path: Path, owner: bytes, migrations: list[str], before_migrating: Callable[[], None] = lambda: None
) -> apsw.Connection:
    """`owner` is four bytes that mark the file, so that no program opens another's."""
    application_id = int.from_bytes(owner)
    try:
        # SQLite gives the journal files the same mode.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        db = apsw.Connection(str(path))
        db.set_busy_timeout(_BUSY_TIMEOUT_MS)
        # Before any pragma that writes, so that a file we refuse is left as it was.
        version = _our_version(db, path, application_id, len(migrations))
        if (mode := db.pragma("journal_mode", "wal")) != "wal":
            raise BadStateFile(f"{path} is stuck in journal mode {mode!r}. Keep the state file on a local disk.")
        db.pragma("synchronous", "full")
        db.pragma("fullfsync", system.NEEDS_FULL_FSYNC)
        db.pragma("foreign_keys", True)
        db.pragma("secure_delete", True)
        # Or each savepoint's copies of pages would go to a temporary file.
        db.pragma("temp_store", "memory")
        db.transaction_mode = "IMMEDIATE"
        if 0 < version < len(migrations):
            before_migrating()
        for number, script in enumerate(migrations[version:], start=version + 1):
            with db:
                db.execute(script)
                db.pragma("application_id", application_id)
                db.pragma("user_version", number)
    except apsw.NotADBError:
        raise not_ours(path, is_database=False) from None
    except apsw.CorruptError:
        raise BadStateFile(
            f"The database {path} is damaged. Put a copy in its place, or choose another --state."
        ) from None
    except (apsw.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise BadStateFile(f"Cannot open the database {path}: {cause}.") from None
    return db


def open_reader(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(_BUSY_TIMEOUT_MS)
    return db


def _our_version(db: apsw.Connection, path: Path, application_id: int, latest: int) -> int:
    is_empty = db.execute("SELECT count(*) FROM sqlite_schema").get == 0
    version: int = db.pragma("user_version")
    if db.pragma("application_id") != application_id and (version or not is_empty):
        raise not_ours(path, is_database=True)
    if version > latest:
        raise BadStateFile(
            f"{path} was written by a newer Agent Supervisor (schema {version}; this one knows {latest}). "
            "Upgrade to open it."
        )
    return version
