"""Writes an agent's output to the log in pieces, so that it can be followed live without a commit for each token."""

import asyncio
from collections.abc import Callable

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.db.database import Database
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.records_pb2 import LogEntry

_PIECE_EVERY_S = 0.08


class LogWriter:
    def __init__(
        self, db: Database, attempt_id: str, secrets: Secrets, on_error: Callable[[BaseException], object]
    ) -> None:
        self._db, self._attempt_id, self._secrets, self._on_error = db, attempt_id, secrets, on_error
        self._field = "text"
        self._pieces: list[str] = []
        self._unwritten_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._last_write: asyncio.Future[None] | None = None

    def stream(self, field: str, piece: str) -> None:
        """Add to the `text` or the `reasoning` that is arriving."""
        if field != self._field:
            self.flush()
            self._field = field
        self._pieces.append(piece)
        self._unwritten_bytes += len(piece)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_PIECE_EVERY_S, self._write_piece)

    def add(self, entry: LogEntry) -> None:
        self.flush()
        self._unwritten_bytes += entry.ByteSize()
        self._write(entry)

    def flush(self) -> None:
        """Queue all that has arrived, ahead of whatever is written next."""
        self._write_piece(whole=True)

    async def keep_up(self) -> None:
        """Slow the engine down if it is outrunning the disk."""
        if self._unwritten_bytes > limits.BATCH_BYTES // 2:
            self._unwritten_bytes = 0
            self._write_piece()
            if self._last_write:
                await asyncio.wait([self._last_write])

    def _write_piece(self, *, whole: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        text = "".join(self._pieces)
        ready, held = (self._secrets.redact(text), "") if whole else self._secrets.split_streamed(text)
        self._pieces = [held]
        # A character takes four bytes at most.
        step = limits.BATCH_BYTES // 4
        for start in range(0, len(ready), step):
            piece = ready[start : start + step]
            self._write(LogEntry(text=piece) if self._field == "text" else LogEntry(reasoning=piece))

    def _write(self, entry: LogEntry) -> None:
        self._last_write = self._db.write(lifecycle.record_output, self._attempt_id, entry)
        self._last_write.add_done_callback(lambda write: (error := write.exception()) and self._on_error(error))
