"""Puts the kernel together, and serves until it is idle or told to stop."""

import asyncio
import logging
import os
import signal
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from supervisor_kernel.attempts.recovery import recover
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.attempts.service import SessionService
from supervisor_kernel.backups import making as backups
from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.delegation.service import DelegationService
from supervisor_kernel.effects.service import ApprovalService, EffectService
from supervisor_kernel.events import store as events
from supervisor_kernel.events.service import EventService
from supervisor_kernel.hosts.cluster import Clusters
from supervisor_kernel.hosts.hosts import Hosts
from supervisor_kernel.hosts.local import LocalHost
from supervisor_kernel.hosts.services import Services
from supervisor_kernel.inbox.notifying import Notifier
from supervisor_kernel.inbox.service import InboxService
from supervisor_kernel.jobs.cluster.runner import runner_for
from supervisor_kernel.jobs.cluster.service import ClusterService
from supervisor_kernel.jobs.dry_runs import DryRuns
from supervisor_kernel.jobs.landing.landing import Landing
from supervisor_kernel.jobs.nodes.seating import Seating
from supervisor_kernel.jobs.pulls.publishing import Publisher
from supervisor_kernel.jobs.pulls.service import PullRequestService
from supervisor_kernel.jobs.runner import Runner
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_kernel.jobs.service import JobService
from supervisor_kernel.lanes.exits import Exits
from supervisor_kernel.lanes.service import LaneService
from supervisor_kernel.lanes.watching import Watching
from supervisor_kernel.observed.service import AgentService
from supervisor_kernel.retention import configured_keep_ms, prune_for_ever
from supervisor_kernel.stops.goal_loop import GoalLoop
from supervisor_kernel.stops.judging import Judging
from supervisor_kernel.stops.service import StopService
from supervisor_proto.runtime.errors import Busy, Unavailable, VersionMismatch
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.channels import VERSION_HEADER
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity, configured_idle_ms
from supervisor_proto.runtime.server.serving import Context, start_server
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1 import kernel_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.kernel_pb2_grpc import KernelServiceServicer

log = logging.getLogger(__name__)

# For the last entries of interrupted turns to reach their clients. One that has stopped reading is then cut off.
_DRAIN_S = 3


class Kernel(KernelServiceServicer):
    def __init__(self, paths: StatePaths, spawned_services: Mapping[str, asyncio.subprocess.Process]) -> None:
        self._paths = paths
        self._boot_id = uuid.uuid4().hex
        self._started_ms = now_ms()
        self._activity = Activity(configured_idle_ms())
        self._retention, self._keep_ms = board.kernel_retention(), configured_keep_ms()
        self._db = Database(paths.database)
        self._services = Services(paths, spawned_services)
        self._hosts = Hosts(LocalHost(paths, self._services))
        self._attempts = Attempts(self._db, self._hosts, self._activity)

    async def serve(self, on_ready: Callable[[], None]) -> None:
        db = self._db
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._activity.leaving.set)
        paths, host, attempts, activity = self._paths, self._hosts.home, self._attempts, self._activity
        observer = self._services.named("observer", "supervisor_agents.observer")
        exits = Exits(db, paths, activity)
        watching = Watching(db, observer)
        agents = AgentService(db, paths, observer)
        notifier = Notifier(db, activity, paths.database)
        judging = Judging(db, host, attempts, self._services.named("judge", "supervisor_agents.judge"))
        clusters = Clusters(paths, self._services)
        seating = Seating(db, self._hosts, clusters)

        def make_runner(job_id: str, environment: Environment) -> Runner:
            return runner_for(db, host, attempts, judging, publisher.as_last_step, seating, job_id, environment)

        scheduler = Scheduler(db, activity, seating, make_runner)
        landing = Landing(db, host, attempts, scheduler)
        publisher = Publisher(db, host, activity, landing)
        dry_runs = DryRuns(db, host, attempts, activity, seating)
        background = Tasks(lambda error: log.error("background work has stopped", exc_info=error))
        with self._activity.holding("start"), db.naming_damage():
            await db.write(Tx.forget_old_requests)
            await self._announce("started")
            await recover(db, host, self._services)
            await exits.resume()
            await scheduler.start()
            dry_runs.clear_away_leftovers()
            servicers: list[object] = [
                self,
                SessionService(db, host, attempts, GoalLoop(db, attempts, judging).run_turn),
                EffectService(db, attempts.retry_effect),
                ApprovalService(db),
                DelegationService(db),
                EventService(db),
                LaneService(db, paths, exits, watching),
                agents,
                StopService(db, judging),
                JobService(db, host, scheduler, landing, dry_runs),
                PullRequestService(db, host, scheduler, landing, publisher),
                ClusterService(db, clusters),
                InboxService(db, notifier),
            ]
            server = await start_server(self._paths.address("kernel"), servicers, self._admit)
            on_ready()
        for work in (
            watching.run(),
            agents.sweep_for_ever(),
            notifier.run_commands_for_ever(),
            notifier.send_messages_for_ever(),
            prune_for_ever(db, attempts, self._keep_ms),
            backups.back_up_daily_for_ever(db, paths),
        ):
            background.start(work)

        await self._activity.leaving.wait()
        # From here on a new client starts the next kernel, which waits for our lock.
        self._paths.socket("kernel").unlink(missing_ok=True)
        await scheduler.close()
        await publisher.close()
        await dry_runs.close()
        await self._attempts.close()
        await background.cancel()
        await agents.record_ended_lanes()
        await exits.close()
        await self._announce("stopped")
        db.dismiss_waiters()
        await server.stop(_DRAIN_S)
        await clusters.close()
        await asyncio.gather(host.close(), self._services.stop())
        await backups.back_up_if_due(db, paths)
        await db.close()

    async def GetStatus(self, request: api.GetStatusRequest, context: Context) -> api.GetStatusResponse:
        services = self._services.by_name.values()
        return api.GetStatusResponse(
            pid=os.getpid(),
            address=self._paths.address("kernel"),
            version=__version__,
            boot_id=self._boot_id,
            services=[api.ServiceProcess(name=service.name, pid=service.pid) for service in services if service.pid],
            started_ms=self._started_ms,
            idle_exit_ms=self._activity.idle_ms,
            tracing=tracing.is_wanted(),
            busy=self._activity.reasons,
            done_expire_ms=self._retention.done_expire_ms,
            cold_after_ms=self._retention.cold_after_ms,
            keep_ms=self._keep_ms,
        )

    async def Stop(self, request: api.StopRequest, context: Context) -> api.StopResponse:
        if request.only_if_idle and self._activity.reasons:
            raise Busy("The kernel has work running, and was not stopped.")
        self._activity.leaving.set()
        return api.StopResponse(pid=os.getpid(), interrupted_attempts=self._activity.reasons["attempt"])

    async def CheckIntegrity(self, request: api.CheckIntegrityRequest, context: Context) -> api.CheckIntegrityResponse:
        return api.CheckIntegrityResponse(faults=await asyncio.to_thread(self._db.integrity_faults))

    async def BackUp(self, request: api.BackUpRequest, context: Context) -> api.BackUpResponse:
        with self._activity.holding("backup"):
            path = await asyncio.to_thread(backups.back_up, self._paths, request.path)
        return api.BackUpResponse(path=str(path), bytes=path.stat().st_size)

    @contextmanager
    def _admit(self, method: str, headers: Mapping[str, str | bytes]) -> Iterator[None]:
        if ".KernelService/" in method:
            yield
            return
        if self._activity.leaving.is_set():
            raise Unavailable("The kernel is stopping.")
        if (theirs := headers.get(VERSION_HEADER, __version__)) != __version__:
            raise VersionMismatch(f"The running kernel is version {__version__}, and this client is {theirs!s}.")
        with self._activity.holding("call"), self._db.naming_damage():
            yield

    async def _announce(self, status: str) -> None:
        log.info("kernel %s %s", __version__, status)
        await self._db.write(events.append, Event(kind="kernel", subject=self._boot_id, to_status=status))
