"""The kernel's one writer. Changes that arrive together share a commit, and so one sync.

Changes are applied on the event loop, and only a commit that must wait for the disk runs in a thread. Applied in that
thread, each SQL statement would have to win the GIL back from the loop.
"""

import asyncio
import contextvars
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import apsw

from supervisor_kernel.db import copies, opening, schema
from supervisor_kernel.db.lease_clock import LeaseClock
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_proto.runtime.errors import StorageError, Unavailable
from supervisor_proto.runtime.system import crash_points
from supervisor_proto.runtime.system.paths import StatePaths

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

_CHANGES_PER_COMMIT = 256
_STORAGE_RETRY_S = 1.0
# While commits are this quick, the trip to a thread and back would be half of their cost.
_QUICK_COMMIT_S = 0.0015
_DAMAGE = (apsw.CorruptError, apsw.NotADBError)
_DISK_FAULTS = (apsw.FullError, apsw.IOError, apsw.BusyError, apsw.ReadOnlyError, *_DAMAGE)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def awake_ms() -> int:
    # On Linux and macOS alike this clock stops during sleep.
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
        self._paths = StatePaths(path)
        self._paths.create_folder()
        self._writer = opening.open_record(self._paths)
        self._reader = schema.open_reader(path)
        # For the event loop. It sees committed changes only.
        self.read = Reader(self._reader)
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Change] = deque()
        self._writing: asyncio.Task[None] | None = None
        self._signals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._dismissed = False
        self._syncer = ThreadPoolExecutor(1, "commit")
        self._last_commit_s = 0.0
        # Why the last commit failed, and when commits began to. None and zero while they succeed.
        self.fault: StorageError | None = None
        self.fault_since_ms = 0
        self.lease_clock = LeaseClock()

    def write(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Apply `change` atomically, after every earlier one. The future resolves once it is on disk.

        If `change` raises, none of it happens. Cancelling the future does not stop it.
        """
        done: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append(_Change(change, lambda tx: change(tx, *args, **kwargs), done))
        self._writing = self._writing or self._loop.create_task(self._write_all(), context=contextvars.Context())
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
        with closing(schema.open_reader(self._paths.database)) as connection:
            return copies.faults_in(connection)

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Damage shows only when the damaged page is read, which any call may be the first to do."""
        try:
            yield
        except _DAMAGE as error:
            raise opening.damaged(self._paths, error) from None

    def dismiss_waiters(self) -> None:
        self._dismissed = True
        self._wake(set(self._signals))

    async def close(self) -> None:
        await (self._writing or asyncio.sleep(0))
        self._syncer.shutdown()
        self._reader.close()
        self._writer.close()

    async def _write_all(self) -> None:
        while self._waiting:
            changes = [self._waiting.popleft() for _ in range(min(len(self._waiting), _CHANGES_PER_COMMIT))]
            self._announce(changes, await self._commit(changes))
        self._writing = None

    async def _commit(self, changes: list[_Change]) -> set[str]:
        changes_before = self._writer.total_changes()
        try:
            self._writer.execute("BEGIN IMMEDIATE")
            topics = {topic for change in changes for topic in self._apply(change)}
            _crash_points("before", changes)
            if len(changes) == 1 and self._last_commit_s < _QUICK_COMMIT_S:
                self._sync()
            else:
                await self._loop.run_in_executor(self._syncer, self._sync)
        except Exception as error:
            if self._writer.in_transaction:
                with suppress(apsw.Error):
                    self._writer.execute("ROLLBACK")
            if not self.fault:
                self.fault_since_ms, self.lease_clock.is_stopped = now_ms(), True
            why = f"Could not write to {self._writer.filename}: {error}."
            self.fault = StorageError(str(opening.damaged(self._paths, error)) if isinstance(error, _DAMAGE) else why)
            for change in changes:
                change.error = self.fault
            return set()
        # A commit that changed nothing does not show that there is room.
        if self.fault and self._writer.total_changes() != changes_before:
            self.fault, self.fault_since_ms, self.lease_clock.is_stopped = None, 0, False
        _crash_points("after", changes)
        return topics

    def _sync(self) -> None:
        began = time.monotonic()
        self._writer.execute("COMMIT")
        self._last_commit_s = time.monotonic() - began

    def _apply(self, change: _Change) -> set[str]:
        tx = Tx(self._writer, now_ms(), awake_ms(), self.lease_clock.now_ms())
        try:
            with self._writer:
                change.result = change.apply(tx)
        except Exception as error:
            # A disk fault can roll back the whole transaction, not only this change's savepoint.
            if isinstance(error, _DISK_FAULTS) or not self._writer.in_transaction:
                raise
            change.error = error
            return set()
        return tx.topics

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
