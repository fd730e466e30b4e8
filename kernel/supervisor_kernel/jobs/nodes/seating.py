"""Finding seats for the jobs that are next in the queue. Ray chooses among the nodes, and says when there is room.

A job stays queued until it has its seat, so its deadline does not run while it waits.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.hosts.cluster import NO_ANSWER, Cluster, Clusters, Reservation
from supervisor_kernel.hosts.hosts import Hosts
from supervisor_kernel.hosts.node import HostLost, NodeHost, time_to_stop_s
from supervisor_kernel.jobs import holds, store
from supervisor_kernel.jobs.nodes import fitting, sweeping
from supervisor_kernel.jobs.queue import Seats
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.job_status import has_work_on_its_node
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.cluster_pb2 import Node
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import OBSTACLE_NO_CLUSTER, Hold, Job

log = logging.getLogger(__name__)

_RETRY_S = 3
# While it waits for room, how often the nodes are looked at again.
_LOOK_EVERY_S = 2
_NO_ROOM = "It waits for room on the cluster."


@dataclass(frozen=True)
class Seat:
    host: NodeHost
    release: Callable[[], None]


@dataclass
class _Search:
    job: Job
    environment: Environment
    task: asyncio.Task[None] = field(init=False)
    seat: Seat | None = None
    reason: str = ""
    # Why it can have no node, however long it waits for room.
    obstacle: str = ""


class Seating:
    def __init__(self, db: Database, hosts: Hosts, clusters: Clusters) -> None:
        self._db, self._hosts, self.clusters = db, hosts, clusters
        self._searches: dict[str, _Search] = {}
        # Jobs that ask for the same take turns, so the oldest gets the next room.
        self._turns: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks = Tasks(lambda error: log.error("work on a cluster failed", exc_info=error))
        self._started_at = time.monotonic()

    def seats(self) -> Seats:
        searches = self._searches
        return Seats(
            ready={job_id for job_id, search in searches.items() if search.seat},
            reasons={job_id: search.reason for job_id, search in searches.items()},
            blocked={job_id for job_id, search in searches.items() if search.obstacle},
        )

    def take(self, job_id: str) -> Seat | None:
        """None for a job that runs at home."""
        search = self._searches.pop(job_id, None)
        return search.seat if search else None

    def search_for(self, job_ids: Collection[str], environments: Mapping[str, Environment]) -> None:
        """For these jobs, and no longer for any other."""
        for job_id, search in list(self._searches.items()):
            # One that a person has set going again may have other settings.
            if job_id not in job_ids or search.environment is not environments[job_id]:
                self._give_up(self._searches.pop(job_id))
        for job_id in job_ids:
            if job_id not in self._searches:
                search = self._searches[job_id] = _Search(store.by_id(self._db.read, job_id), environments[job_id])
                search.task = self._tasks.start(self._search(search))

    async def seat_for_a_dry_run(self, job: Job, environment: Environment) -> Seat:
        """It reserves no room, since a person is waiting."""
        host = await fitting.first_able_host(self.clusters.at(job.spec.cluster.address), job, environment)
        return await self._seat_on(host, job, release_room=lambda: None)

    def tidy_after(self, jobs: Iterable[Job], environment: Environment | None) -> None:
        """In the background, sweep the nodes where these left files. With no `environment`, only if still connected."""
        for job in jobs:
            if not sweeping.hosts_with_files_of(job):
                continue
            if environment or self.clusters.at(job.spec.cluster.address).is_connected:
                self._tasks.start(self._tidy(job, environment or Environment()))

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _search(self, search: _Search) -> None:
        job = search.job
        if job.placement.is_leased:
            await self._tell(search, f"It waits until the node {job.placement.host} has surely stopped its work.")
            await asyncio.sleep(self._started_at + time_to_stop_s(job.placement.lease_ms) - time.monotonic())
        while not search.seat:
            try:
                search.seat = await self._find_seat(search)
            except Exception as error:
                obstacle = one_line(str(error), 500)
                if not isinstance(error, SupervisorError):
                    log.exception("the search for a node for job %s failed", job.job_id)
                    obstacle = f"Internal error ({type(error).__name__}). See {self._hosts.home.folders.log}."
                await self._tell(search, f"It waits for the cluster, and will go on by itself. {obstacle}", obstacle)
                await asyncio.sleep(_RETRY_S)
        search.obstacle = ""
        await self._db.write_when_possible(self._publish, job.spec.cluster.address)

    async def _find_seat(self, search: _Search) -> Seat:
        job, cluster = search.job, self.clusters.at(search.job.spec.cluster.address)
        # By node id, what was found to be missing there.
        lacking: dict[str, str] = {}
        while True:
            reservation = await self._reserve(cluster, search, lacking)
            with ExitStack() as unless_seated:
                unless_seated.callback(reservation.release)
                try:
                    node = await cluster.node(reservation.node_id, search.environment)
                    host = await fitting.able_host(cluster, node, job, search.environment)
                    seat = await self._seat_on(host, job, reservation.release)
                except (fitting.Lacks, HostLost) as error:
                    lacking[reservation.node_id] = str(error) if isinstance(error, fitting.Lacks) else NO_ANSWER
                    continue
                unless_seated.pop_all()
            if not host.was_swept:
                self._tasks.start(self._sweep(host))
            return seat

    async def _reserve(self, cluster: Cluster, search: _Search, lacking: dict[str, str]) -> Reservation:
        job = search.job
        way_back = job.placement.host if job.placement.has_worktree else ""
        turn = self._turns[job.spec.cluster.SerializeToString(deterministic=True) + way_back.encode()]
        if turn.locked():
            # This raises if there is no node to wait for.
            _choose(cluster, await cluster.nodes(search.environment), job, lacking, has_waited=True)
            await self._tell(search, _NO_ROOM)
        async with turn:
            return await self._wait_for_room(cluster, search, lacking)

    async def _wait_for_room(self, cluster: Cluster, search: _Search, lacking: dict[str, str]) -> Reservation:
        """Ray is asked anew whenever the nodes that would do are not the same."""
        asked_for: set[str] = set()
        asking: asyncio.Task[Reservation] | None = None
        try:
            while not (asking and asking.done()):
                nodes = await cluster.nodes(search.environment)
                chosen = _choose(cluster, nodes, search.job, lacking, has_waited=bool(asking))
                if asking:
                    await self._tell(search, _NO_ROOM)
                if not asking or chosen != asked_for:
                    _withdraw(asking)
                    excluded = {node.node_id for node in nodes} - chosen
                    asked_for, asking = chosen, asyncio.create_task(cluster.reserve(search.job.spec.cluster, excluded))
                await asyncio.wait([asking], timeout=_LOOK_EVERY_S)
        except BaseException:
            _withdraw(asking)
            raise
        return asking.result()

    async def _seat_on(self, host: NodeHost, job: Job, release_room: Callable[[], object]) -> Seat:
        await host.admit(job.job_id, job.spec.options.lease_ms)
        self._hosts.seated[job.job_id] = host

        def release() -> None:
            del self._hosts.seated[job.job_id]
            host.dismiss(job.job_id)
            release_room()

        return Seat(host, release)

    def _give_up(self, search: _Search) -> None:
        search.task.cancel()
        if search.seat:
            search.seat.release()
        if search.obstacle:
            self._db.write(self._publish, search.job.spec.cluster.address)

    async def _tell(self, search: _Search, reason: str, obstacle: str = "") -> None:
        if (reason, obstacle) != (search.reason, search.obstacle):
            search.reason, search.obstacle = reason, obstacle
            await self._db.write_when_possible(self._publish, search.job.spec.cluster.address)

    def _publish(self, tx: Tx, address: str) -> None:
        """Have the queue look again. However many jobs a cluster holds up, the inbox gets one item."""
        tx.topics.add(store.QUEUE_TOPIC)
        key, searches = holds.cluster_key(address), list(self._searches.values())
        obstacle = next((each.obstacle for each in searches if each.obstacle and _is_for(each, address)), "")
        hold = store.holds(tx).get(key) or Hold(key=key, obstacle=OBSTACLE_NO_CLUSTER, since_ms=tx.now_ms)
        if not obstacle:
            store.lift_hold(tx, key)
        elif hold.detail != obstacle:
            hold.detail = obstacle
            store.save_hold(tx, hold)

    async def _tidy(self, job: Job, environment: Environment) -> None:
        cluster = self.clusters.at(job.spec.cluster.address)
        # What cannot be done now is done when the node is next used.
        with suppress(SupervisorError):
            for node in await cluster.nodes(environment):
                if node.name in sweeping.hosts_with_files_of(job):
                    await self._sweep(await cluster.host(node, job.spec.cluster))

    async def _sweep(self, host: NodeHost) -> None:
        host.was_swept = True
        try:
            await sweeping.sweep(self._db, host)
        except SupervisorError as error:
            log.warning("the node %s was not swept: %s", host.node.name, error)


def _is_for(search: _Search, address: str) -> bool:
    return search.job.spec.cluster.address == address


def _choose(
    cluster: Cluster, nodes: Sequence[Node], job: Job, lacking: dict[str, str], *, has_waited: bool
) -> set[str]:
    """The ids of the nodes that Ray may choose from."""
    placement = job.placement
    lacks = {node.node_id: fitting.too_small(job.spec.cluster, node) or lacking.get(node.node_id, "") for node in nodes}
    able = [node for node in nodes if not lacks[node.node_id]]
    if not able:
        raise fitting.no_node(cluster.address, nodes, lacks)
    last = [node for node in able if placement.has_worktree and node.name == placement.host]
    # It waits for the node that has its only copy of some work. For its set-up alone, it does not.
    if last and not placement.avoids_host and (has_work_on_its_node(job) or not has_waited):
        return {node.node_id for node in last}
    others = [node for node in able if not (placement.avoids_host and node.name == placement.host)] or able
    return {node.node_id for node in [node for node in others if not cluster.is_suspect(node)] or others}


def _withdraw(asking: asyncio.Task[Reservation] | None) -> None:
    if asking and not asking.cancel() and not asking.cancelled() and not asking.exception():
        asking.result().release()
