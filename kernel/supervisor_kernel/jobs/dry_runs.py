"""Owns the dry runs, and sees that nothing is left of one.

A dry run borrows the place and the session that a job would have had, and never stores the job. So no queue, report or
inbox has to know of it. Each place is put on record before it is made, and the next kernel removes what a crash left.
A dry run is asked to stop and is never cancelled, since a Git command that was cut loose could outlast the removal.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, Sequence

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import store
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_kernel.jobs.nodes.seating import Seating
from supervisor_kernel.jobs.probing import Prober, Stopped, by_place
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.errors import Busy
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import DryRunJobsRequest, Job, Probe
from supervisor_proto.v1.records_pb2 import Session
from supervisor_proto.v1.worktrees_pb2 import RemovePlaceRequest

log = logging.getLogger(__name__)

Drafts = Sequence[tuple[Job, Session]]


class DryRuns:
    def __init__(self, db: Database, host: Host, attempts: Attempts, activity: Activity, seating: Seating) -> None:
        self._seating = seating
        self._db, self._host, self._attempts, self._activity = db, host, attempts, activity
        self._tasks = Tasks(_log_unexpected)
        self._running: dict[str, tuple[Prober, asyncio.Task[None]]] = {}
        self._clearing: list[asyncio.Task[None]] = []

    def clear_away_leftovers(self) -> None:
        """For a kernel that is starting."""
        left = self._db.read.load_all(Job, "SELECT body FROM dry_run_places")
        self._clearing = [self._tasks.start(self._clear_away(job, own_environment())) for job in left]

    async def probes(
        self, request: DryRunJobsRequest, drafts: Drafts, environment: Environment
    ) -> AsyncGenerator[Probe]:
        dry_run_id = request.dry_run_id or uuid.uuid4().hex
        if dry_run_id in self._running:
            raise Busy("A dry run with this id is under way.")
        # It holds two entries at most for each probe. None marks the end.
        news: asyncio.Queue[Probe | None] = asyncio.Queue()
        prober = Prober(self._db, self._host, self._attempts, self._seating, environment, news.put_nowait)
        task = self._tasks.start(self._run(prober, drafts, environment, skip_engines=request.skip_engines))
        self._running[dry_run_id] = prober, task
        task.add_done_callback(lambda _: self._running.pop(dry_run_id))
        task.add_done_callback(lambda _: news.put_nowait(None))
        try:
            while (probe := await news.get()) is not None:
                yield probe
            await task
        finally:
            prober.stop()

    async def end(self, dry_run_id: str) -> None:
        unfinished = list(self._clearing)
        if dry_run_id in self._running:
            prober, task = self._running[dry_run_id]
            prober.stop()
            unfinished.append(task)
        if unfinished:
            await asyncio.wait(unfinished)

    async def close(self) -> None:
        for prober, _ in self._running.values():
            prober.stop()
        await self._tasks.wait()

    async def _run(self, prober: Prober, drafts: Drafts, environment: Environment, *, skip_engines: bool) -> None:
        jobs = [job for job, _ in drafts]
        session_of = {job.job_id: session for job, session in drafts}
        with self._activity.holding("dry run"):
            for sharing in by_place(jobs):
                first = sharing[0]
                await self._db.write(_remember, first, session_of[first.job_id])
                try:
                    await prober.try_place(sharing, jobs, skip_engines=skip_engines)
                finally:
                    await self._clear_away(first, environment)

    async def _clear_away(self, job: Job, environment: Environment) -> None:
        """If it cannot be done now, the next kernel tries again."""
        with self._activity.holding("dry run"):
            worktree = JobWorktree(self._db, self._host, job, environment)
            removal = RemovePlaceRequest(workspace=worktree.workspace, place=job.place, discard=True)
            await worktree.call(lambda stub: stub.RemovePlace(removal))
            await self._db.write_when_possible(_forget, job)


def _remember(tx: Tx, job: Job, session: Session) -> None:
    tx.execute("INSERT INTO dry_run_places VALUES (?, ?)", job.job_id, job.SerializeToString())
    sessions.create_session(tx, session)
    store.save_session_of(tx, job, session)


def _forget(tx: Tx, job: Job) -> None:
    # The engines' sessions are named after the job's.
    for (name,) in tx.rows("SELECT name FROM sessions WHERE name GLOB ?", f"{job.session}*"):
        lifecycle.erase(tx, name)
    tx.execute("DELETE FROM dry_run_places WHERE job_id = ?", job.job_id)


def _log_unexpected(error: BaseException) -> None:
    if not isinstance(error, Stopped):
        log.error("a dry run failed", exc_info=error)
