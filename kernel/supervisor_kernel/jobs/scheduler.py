"""Starts jobs as the queue allows, holds their environments, and keeps the machine awake meanwhile."""

import asyncio
import logging
import shutil
from contextlib import AsyncExitStack, suppress

from supervisor_kernel.db.database import now_ms
from supervisor_kernel.jobs import ledger, store
from supervisor_kernel.jobs.runner import CLOCK_CHECK_S, Runner
from supervisor_kernel.parts import Parts
from supervisor_kernel.stops.judging import Judging
from supervisor_proto.runtime import identity
from supervisor_proto.runtime.job_status import PAUSED
from supervisor_proto.runtime.tasks import Tasks
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Need

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, parts: Parts, judging: Judging) -> None:
        self._parts, self._db, self._judging = parts, parts.db, judging
        self._tasks = Tasks(lambda error: log.error("a job's task failed", exc_info=error))
        self.environments: dict[str, Environment] = {}
        # Held while a job is given its environment, so that the queue never sees one without.
        self.arming = asyncio.Lock()

    async def start(self) -> None:
        await self._db.write(ledger.strand_all)
        self._tasks.start(self._run())

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._db.write(ledger.strand_all)

    async def _run(self) -> None:
        async with AsyncExitStack() as held, AsyncExitStack() as awake:
            holding = keeping_awake = False
            while True:
                changed = self._db.next_change(store.QUEUE_TOPIC)
                async with self.arming:
                    for job_id in await self._db.write_when_possible(ledger.move_queue):
                        self._tasks.start(Runner(self._parts, self._judging, job_id, self.environments[job_id]).run())
                    unfinished = store.unfinished(self._db.read)
                    # A key is kept no longer than a job can use it without being given it again.
                    armed = [job for job in unfinished if job.need in (0, Need.NEED_APPROVAL, Need.NEED_OTHER_JOB)]
                    self.environments = {job.job_id: self.environments[job.job_id] for job in armed}

                if bool(armed) != holding:
                    holding = not holding
                    held.enter_context(self._parts.activity.holding("job")) if holding else await held.aclose()
                if any(not job.settled for job in armed) != keeping_awake:
                    keeping_awake = not keeping_awake
                    await (_keep_awake(awake) if keeping_awake else awake.aclose())

                pauses_s = [(job.paused_until_ms - now_ms()) / 1000 for job in armed if job.status == PAUSED]
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min([*pauses_s, CLOCK_CHECK_S]) if pauses_s else None)


async def _keep_awake(until: AsyncExitStack) -> None:
    """The program leaves when its input closes, as it does however the kernel ends."""
    if not shutil.which(identity.KEEP_AWAKE[0]):
        return
    process = await asyncio.create_subprocess_exec(*identity.KEEP_AWAKE, "cat", stdin=asyncio.subprocess.PIPE)
    assert process.stdin
    until.push_async_callback(process.wait)
    until.callback(process.stdin.close)
