"""Opening a state file: making sure that it is ours, and bringing it up to this version."""

import os
import sys
from importlib.resources import files
from pathlib import Path

import apsw

from supervisor_proto.runtime.errors import BadStateFile

_APPLICATION_ID = int.from_bytes(b"AgSv")
_BUSY_TIMEOUT_MS = 10_000


def migrations() -> list[str]:
    """The nth takes the schema to version n. A released one is never edited."""
    folder = files("supervisor_kernel.db") / "migrations"
    return [file.read_text() for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def open_writer(path: Path) -> apsw.Connection:
    try:
        # SQLite gives the journal files the same mode.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        db = apsw.Connection(str(path))
        db.set_busy_timeout(_BUSY_TIMEOUT_MS)
        # Before any pragma that writes, so that a file we refuse is left as it was.
        version = _our_version(db, path)
        if (mode := db.pragma("journal_mode", "wal")) != "wal":
            raise BadStateFile(f"{path} is stuck in journal mode {mode!r}. Keep the state file on a local disk.")
        db.pragma("synchronous", "full")
        db.pragma("fullfsync", sys.platform == "darwin")
        db.pragma("foreign_keys", True)
        db.pragma("secure_delete", True)
        db.transaction_mode = "IMMEDIATE"
        for number, script in enumerate(migrations()[version:], start=version + 1):
            with db:
                db.execute(script)
                db.pragma("application_id", _APPLICATION_ID)
                db.pragma("user_version", number)
    except apsw.NotADBError:
        raise BadStateFile(f"{path} is not a database, and was left as it is. Choose another --state.") from None
    except apsw.CorruptError:
        raise BadStateFile(f"The database {path} is damaged. Restore a copy, or choose another --state.") from None
    except (apsw.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise BadStateFile(f"Cannot open the database {path}: {cause}.") from None
    return db


def open_reader(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(_BUSY_TIMEOUT_MS)
    return db


def _our_version(db: apsw.Connection, path: Path) -> int:
    is_empty = db.execute("SELECT count(*) FROM sqlite_schema").get == 0
    version: int = db.pragma("user_version")
    if db.pragma("application_id") != _APPLICATION_ID and (version or not is_empty):
        raise BadStateFile(f"{path} is another program's database, and was left as it is. Choose another --state.")
    if version > len(migrations()):
        raise BadStateFile(
            f"{path} was written by a newer Agent Supervisor (schema {version}; this one knows {len(migrations())}). "
            "Upgrade to open it."
        )
    return version
