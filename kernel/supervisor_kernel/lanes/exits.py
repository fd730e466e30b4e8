"""Hearing of a dispatched lane's end from the system, with no polling.

Guarantee 8, no silent death: a lane is not the kernel's child, and may end while no kernel is running. So its wrapper
writes the exit code to a file before it leaves, and the kernel waits on the wrapper itself. A wrapper that has gone and
left no file was killed. A new kernel looks again at every lane that is live on record.
"""

import asyncio
import logging
import os
from contextlib import suppress

from supervisor_kernel.db.database import Database
from supervisor_kernel.lanes import store
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.common_pb2 import ProcessIdentity
from supervisor_proto.v1.lanes_pb2 import Lane

log = logging.getLogger(__name__)

# A kill of both reaches one first. That is a death, and should not be announced as an orphan.
_ORPHAN_GRACE_S = 0.25
_RECORD_BYTES = 4096


class Exits:
    """Only the wrapper is watched while it lives: it records the worker's exit before it leaves."""

    def __init__(self, db: Database, paths: StatePaths, activity: Activity) -> None:
        self._db, self._paths, self._activity = db, paths, activity
        self._tasks = Tasks(lambda error: log.error("watching a lane failed", exc_info=error))
        self._watched: set[str] = set()
        self._recording: set[asyncio.Task[None]] = set()

    async def resume(self) -> None:
        """Record what happened while no kernel was running, and watch what is still alive."""
        self._paths.spool.mkdir(exist_ok=True)
        lanes = store.live(self._db.read)
        await asyncio.gather(*(self._look_again(lane) for lane in lanes))

    def watch(self, lane: Lane) -> None:
        if lane.run_id not in self._watched and lane.state not in board.TERMINAL:
            self._watched.add(lane.run_id)
            self._tasks.start(self._see_to_the_end(lane))

    async def settled(self) -> None:
        """Wait until the ends that have been noticed are on record."""
        if self._recording:
            await asyncio.wait(self._recording)

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _look_again(self, lane: Lane) -> None:
        if not identity.is_running(lane.wrapper):
            if not identity.is_running(lane.worker):
                return await self._record_end(lane)
            await self._record_orphan(lane)
        return self.watch(lane)

    async def _see_to_the_end(self, lane: Lane) -> None:
        with self._activity.holding("lane"):
            await _ended(lane.wrapper)
            try:
                async with asyncio.timeout(_ORPHAN_GRACE_S):
                    await _ended(lane.worker)
            except TimeoutError:
                await self._record_orphan(lane)
                await _ended(lane.worker)
            task = asyncio.current_task()
            assert task
            self._recording.add(task)
            task.add_done_callback(self._recording.discard)
            await self._record_end(lane)
            self._watched.discard(lane.run_id)

    async def _record_orphan(self, lane: Lane) -> None:
        await self._db.write_when_possible(store.reassess, lane.run_id, Lane(orphaned=True), 0)

    async def _record_end(self, lane: Lane) -> None:
        path = self._paths.exit_record(lane.run_id)
        try:
            with path.open("rb") as file:
                record = file.read(_RECORD_BYTES)
        except FileNotFoundError:
            record = None
        except OSError:
            record = b""
        ended = await self._db.write_when_possible(store.end, lane.run_id, record)
        # Waiters hear of it first.
        await asyncio.sleep(0)
        # A record that could not be read is kept for a person to look at.
        if ended.state != board.CORRUPT:
            with suppress(OSError):
                (path if record else path.with_name(f"{path.name}.new")).unlink()


async def _ended(process: ProcessIdentity) -> None:
    if (descriptor := identity.exit_descriptor(process)) is None:
        return
    loop, gone = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, gone.set)
    try:
        await gone.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
