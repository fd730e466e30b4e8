"""The kernel's one writer. Changes that arrive together share a commit, and so one sync."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import apsw

from supervisor_kernel.db import schema
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_proto.runtime import crash_points
from supervisor_proto.runtime.errors import StorageError, Unavailable

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

_CHANGES_PER_COMMIT = 512
_STORAGE_RETRY_S = 1.0
_DISK_FAULTS = (apsw.FullError, apsw.IOError, apsw.BusyError, apsw.ReadOnlyError, apsw.CorruptError)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def awake_ms() -> int:
    # On Linux and macOS alike this clock stops during sleep, so a closed lid expires no lease.
    return time.monotonic_ns() // 1_000_000


@dataclass
class _Change:
    function: Callable[..., Any]
    apply: Callable[[Tx], Any]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    def __init__(self, path: Path) -> None:
        self._writer = schema.open_writer(path)
        self._reader = schema.open_reader(path)
        # For the event loop. It sees committed changes only.
        self.read = Reader(self._reader)
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[_Change | None] = queue.SimpleQueue()
        self._signals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._dismissed = False
        self._thread = threading.Thread(target=self._write_forever, name="writer", daemon=True)
        self._thread.start()

    def write(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Apply `change` atomically, after every earlier one. The future resolves once it is on disk.

        If `change` raises, none of it happens. Cancelling the future does not stop it.
        """
        done: asyncio.Future[T] = self._loop.create_future()
        self._queue.put(_Change(change, lambda tx: change(tx, *args, **kwargs), done))
        return done

    async def write_when_possible(
        self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For recording what has already happened, which cannot be refused: on a full disk it waits for room."""
        while True:
            try:
                return await self.write(change, *args, **kwargs)
            except StorageError as error:
                log.error("will try again: %s", error)
                await asyncio.sleep(_STORAGE_RETRY_S)

    async def until(self, topic: str, look: Callable[[Reader], T | None]) -> T:
        """Look now, and after each commit that touches `topic`, until there is something to see."""
        while not (seen := look(self.read)):
            if self._dismissed:
                raise Unavailable("The kernel is stopping.")
            await self.next_change(topic).wait()
        return seen

    def next_change(self, topic: str) -> asyncio.Event:
        """Set by the next commit that touches `topic`. Take it before looking, and no change is missed."""
        return self._signals.setdefault(topic, asyncio.Event())

    def integrity_faults(self) -> list[str]:
        """It reads the whole file through a connection of its own, so run it in a thread."""
        with closing(schema.open_reader(Path(self._reader.filename))) as connection:
            try:
                said = [str(line) for (line,) in connection.execute("PRAGMA integrity_check(10)")]
            except apsw.Error as error:
                return [str(error)]
        return [] if said == ["ok"] else said

    def dismiss_waiters(self) -> None:
        self._dismissed = True
        self._wake(set(self._signals))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        self._reader.close()
        self._writer.close()

    def _write_forever(self) -> None:
        while True:
            batch = [self._queue.get()]
            while len(batch) < _CHANGES_PER_COMMIT and not self._queue.empty():
                batch.append(self._queue.get())
            changes = [change for change in batch if change]
            self._loop.call_soon_threadsafe(self._announce, changes, self._commit(changes))
            if None in batch:
                return

    def _commit(self, changes: list[_Change]) -> set[str]:
        topics: set[str] = set()
        try:
            with self._writer:
                for change in changes:
                    tx = Tx(self._writer, now_ms(), awake_ms())
                    try:
                        with self._writer:
                            change.result = change.apply(tx)
                    except Exception as error:
                        # A disk fault can roll back the whole transaction, not only this change's savepoint.
                        if isinstance(error, _DISK_FAULTS) or not self._writer.in_transaction:
                            raise
                        change.error = error
                    else:
                        topics |= tx.topics
                _crash_points("before", changes)
            _crash_points("after", changes)
        except Exception as error:
            for change in changes:
                change.error = StorageError(f"Could not write to {self._writer.filename}: {error}.")
            return set()
        return topics

    def _announce(self, changes: list[_Change], topics: set[str]) -> None:
        for change in changes:
            if change.done.cancelled():
                continue
            if change.error:
                change.done.set_exception(change.error)
            else:
                change.done.set_result(change.result)
        self._wake(topics)

    def _wake(self, topics: set[str]) -> None:
        for topic in topics:
            if signal := self._signals.pop(topic, None):
                signal.set()


def _crash_points(side: str, changes: list[_Change]) -> None:
    """Every commit has a pair, named for its function: `before:effects.store.journal`."""
    for change in changes if crash_points.IS_ARMED else []:
        module = change.function.__module__.removeprefix("supervisor_kernel.")
        crash_points.crash_point(f"{side}:{module}.{change.function.__name__}")
