"""Streaming an attempt to its client. The stream is the tail of the log, so a slow client holds nobody up."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.sessions import log, store
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_RUNNING, LogEntry
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest

# A message to the client costs more than an effect's commits do. So the busier the kernel, the longer entries gather.
_GATHER_S = 0.02
_GATHER_S_PER_ATTEMPT = 0.005
_GATHER_S_MAX = 0.3


async def run_and_follow(
    db: Database, attempts: Attempts, request: RunTurnRequest
) -> AsyncGenerator[list[LogEntry], None]:
    """Yields the attempt's entries, up to its end. Closing this interrupts the attempt."""
    async with attempts.owned_by_caller(attempts.start_turn(request)) as attempt_id:
        cursor, is_over = request.after_cursor, False
        while not is_over:
            look = partial(_next_entries, attempt_id=attempt_id, after=cursor)
            entries, is_over = await db.until(log.topic(request.session), look)
            attempt_changed = db.next_change(store.attempt_topic(attempt_id))
            if not entries:
                continue
            yield entries
            cursor = entries[-1].cursor
            if not is_over and entries[-1].HasField("effect"):
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(_GATHER_S + _GATHER_S_PER_ATTEMPT * len(attempts), _GATHER_S_MAX)):
                        await attempt_changed.wait()


def _next_entries(db: Reader, attempt_id: str, after: int) -> tuple[list[LogEntry], bool] | None:
    """The next entries and whether the stream is over, or None if it must wait."""
    # The status is read first: if it is final, every entry up to the last is there to be read.
    is_running = store.get_attempt(db, attempt_id).status == ATTEMPT_STATUS_RUNNING
    entries = log.page_of_attempt(db, attempt_id, after)
    for position, entry in enumerate(entries):
        # A background child, or a person, can add entries after the end.
        if entry.attempt.ended_ms:
            return entries[: position + 1], True
    if entries:
        return entries, False
    return None if is_running else ([], True)
