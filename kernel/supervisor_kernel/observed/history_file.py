"""agents.jsonl: a copy of the ledger for other programs to read."""

import asyncio
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor_kernel.db.database import Database
from supervisor_kernel.observed import store
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.agent_tree import end_json, start_json

log = logging.getLogger(__name__)

_SIZE_VARIABLE = "AGENT_SWITCHBOARD_AGENTS_MAX_BYTES"


class HistoryFile:
    def __init__(self, db: Database, path: Path) -> None:
        self._db, self._path = db, path
        self._max_bytes = limits.AGENTS_FILE_BYTES
        if (chosen := os.environ.get(_SIZE_VARIABLE, "").strip()).isdecimal():
            self._max_bytes = int(chosen)
        elif chosen:
            log.warning("%s is ignored: %r is not a number of bytes", _SIZE_VARIABLE, chosen)

    async def catch_up(self) -> None:
        """One at a time. What cannot be written now is written by a later call."""
        while page := store.unwritten(self._db.read):
            records = [(start_json if is_start else end_json)(node) | {"seq": seq} for seq, is_start, node in page]
            try:
                await asyncio.to_thread(self._append, records)
            except OSError as error:
                log.warning("cannot write %s: %s", self._path, error.strerror)
                return
            await self._db.write(store.mark_written, records[-1]["seq"])

    def _append(self, records: list[dict[str, Any]]) -> None:
        end = self._end_of_file()
        # A crash may have come after some were written and before that was noted.
        keys, last = [(each["seq"], each["id"]) for each in records], _last_key(end)
        fresh = records[keys.index(last) + 1 :] if last in keys else records
        if fresh and end and self._path.stat().st_size >= self._max_bytes:
            self._path.replace(f"{self._path}.1")
            end = b""
        with open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write("\n" if end and not end.endswith(b"\n") else "")
            file.writelines(json.dumps(record) + "\n" for record in fresh)
            file.flush()
            os.fsync(file.fileno())

    def _end_of_file(self) -> bytes:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 64 * limits.KIB))
            return file.read()
        return b""


def _last_key(end: bytes) -> tuple[int, str] | None:
    for line in reversed(end.splitlines()):
        with suppress(ValueError, TypeError, KeyError):
            record = json.loads(line)
            return record["seq"], record["id"]
    return None
