"""Starts jobs as the queue allows, holds their environments, and keeps the machine awake meanwhile."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.jobs import queue, steps, store
from supervisor_kernel.jobs.nodes.seating import Seating
from supervisor_kernel.jobs.runner import CLOCK_CHECK_S, Runner
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job, Need

log = logging.getLogger(__name__)

_BUSY_PROBE_CHECK_S = 5.0
_NEEDS_THAT_KEEP_KEYS = (Need.NEED_UNSPECIFIED, Need.NEED_APPROVAL, Need.NEED_OTHER_JOB)


class Scheduler:
    def __init__(
        self, db: Database, activity: Activity, seating: Seating, make_runner: Callable[[str, Environment], Runner]
    ) -> None:
        """`make_runner` is given a job's id and its environment."""
        self._db, self._activity, self._make_runner = db, activity, make_runner
        self.seating = seating
        self._tasks = Tasks(lambda error: log.error("a job's task failed", exc_info=error))
        self._environments: dict[str, Environment] = {}
        # Held while a job is given its environment, so that the queue never sees one without.
        self._giving = asyncio.Lock()

    async def start(self) -> None:
        await self._db.write(steps.mark_jobs_interrupted)
        self._tasks.start(self._run())

    async def close(self) -> None:
        await self._tasks.cancel()
        await self.seating.close()
        await self._db.write(steps.mark_jobs_interrupted)

    @asynccontextmanager
    async def giving(self, environment: Environment) -> AsyncIterator[list[str]]:
        """Commit inside this, and add the ids of the jobs that are to have `environment`."""
        async with self._giving:
            job_ids: list[str] = []
            yield job_ids
            self._environments |= dict.fromkeys(job_ids, environment)

    async def _run(self) -> None:
        async with AsyncExitStack() as held, AsyncExitStack() as awake:
            is_holding = is_keeping_awake = False
            while True:
                changed = self._db.next_change(store.QUEUE_TOPIC)
                looked_ms = now_ms()
                live = await self._start_jobs()

                if bool(live) and not is_holding:
                    held.enter_context(self._activity.holding("job"))
                elif not live:
                    await held.aclose()
                is_holding = bool(live)
                if any(not job.settled for job in live) != is_keeping_awake:
                    is_keeping_awake = not is_keeping_awake
                    await (_keep_awake(awake) if is_keeping_awake else awake.aclose())

                holds = store.holds(self._db.read)
                next_look_ms = queue.next_look_ms(live, holds, looked_ms)
                # A hold that is due can be waiting for a probe to end, which need not change any job's status.
                patience_s = _BUSY_PROBE_CHECK_S if holds else None
                if next_look_ms:
                    patience_s = min((next_look_ms - now_ms()) / 1000, CLOCK_CHECK_S)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), patience_s)

    async def _start_jobs(self) -> list[Job]:
        """Returns the jobs that can go on with no new environment."""
        async with self._giving:
            plan = await self._db.write_when_possible(steps.move_queue, self.seating.seats())
            live = [job for job in store.unfinished(self._db.read) if job.need in _NEEDS_THAT_KEEP_KEYS]
            # A key is kept no longer than a job can use it without being given it again.
            known = self._environments
            self._environments = {
                job.job_id: known.get(job.job_id) or known[job.scheduling.cancelled_by] for job in live
            }
            for job_id in plan.started:
                self._tasks.start(self._make_runner(job_id, self._environments[job_id]).run())
            self.seating.search_for([each for each in plan.seeking if each in self._environments], self._environments)
        return live


async def _keep_awake(until: AsyncExitStack) -> None:
    """The program leaves when its input closes, as it does however the kernel ends."""
    if not shutil.which(system.KEEP_AWAKE[0]):
        return
    process = await asyncio.create_subprocess_exec(*system.KEEP_AWAKE, "cat", stdin=asyncio.subprocess.PIPE)
    assert process.stdin
    until.push_async_callback(process.wait)
    until.callback(process.stdin.close)
