"""The host that is a node of a cluster, for one life of its actor.

Guarantee 3, fenced, across the network. That a node cannot be heard does not mean that it has stopped. But it stops
itself when its lease runs out, and only this host renews that lease. So once anything goes wrong the host is *lost*:
it renews nothing more, and every call fails. When the last lease that it gave has surely run out, the host is *fenced*.
Only then does an attempt on it end, and only then may a job go elsewhere.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from supervisor_kernel.hosts import variables
from supervisor_kernel.hosts.host import Folders, Host
from supervisor_kernel.hosts.services import Endpoint
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ServiceLost, SupervisorError, Unavailable, from_rpc_error
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1.cluster_pb2 import Node
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.nodes_pb2_grpc import NodeServiceStub
from supervisor_proto.v1.sandbox_pb2 import Confinement, Sandbox

if TYPE_CHECKING:
    from supervisor_proto.v1.nodes_pb2_grpc import NodeServiceAsyncStub

log = logging.getLogger(__name__)
T = TypeVar("T")

_RENEWALS_PER_LEASE = 10
# With no job for this long, its services are ended.
_IDLE_S = 300


class HostLost(ServiceLost):
    pass


def time_to_stop_s(lease_ms: int) -> float:
    """How long after its last renewal a node is sure to have ended everything."""
    return (lease_ms + limits.NODE_STOP_MS) / 1000


def node_lease_ms(jobs_lease_ms: int) -> int:
    return max(jobs_lease_ms or limits.LEASE_MS, limits.NODE_LEASE_MS_MIN)


class NodeHost(Host):
    def __init__(
        self,
        node: Node,
        opened: api.OpenNodeResponse,
        described: api.DescribeNodeResponse,
        hang_up: Callable[[], object],
    ) -> None:
        """`hang_up` ends the actor, if that can still be told."""
        self.node, self.disk_id, self.is_secured = node, described.disk_id, opened.is_secured
        self._node_service = _NodeService(self, opened.node)
        paths = StatePaths(Path(described.state))
        folders = Folders.beside(paths, also_private=described.private_paths, log=f"{paths.log} on {node.name}")
        super().__init__(_NodeService(self, opened.engine), _NodeService(self, opened.tool_host), folders)
        self.mirrors = str(paths.database.with_name("mirrors"))
        self.empty_folder = described.empty_folder
        self.was_swept = False
        self.own_environment = described.environment
        # Those of all the cluster's nodes.
        self.guarded_ips: Collection[str] = [node.ip]
        # Held while a mirror is sent to or cleared, so that jobs which arrive together send a repository once.
        self.mirror_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The serialized settings of those that have started here.
        self.sandboxes_tried: set[bytes] = set()

        # The lease that each job here asks for.
        self.leases_ms: dict[str, int] = {}
        self._hang_up = hang_up
        self._lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._renewing = asyncio.Lock()
        # The last reading of the node's clock, and when it had arrived by ours.
        self._reading_ms, self._reading_at = described.now_ms, time.monotonic()
        self._lease_ends_at = self._reading_at + limits.LEASE_MS / 1000
        self._used_at = self._fenced_at = self._reading_at
        self._leases_changed = asyncio.Event()
        self._tasks = Tasks(lambda error: self.lose("met an internal error"))
        self._tasks.start(self._keep_lease())

    def environment_for(self, given: Environment) -> Environment:
        return variables.on_a_node(self.own_environment, given)

    def confinement(self, sandbox: Sandbox, attempt_id: str) -> Confinement:
        confinement = super().confinement(sandbox, attempt_id)
        confinement.guarded_ips.extend(self.guarded_ips)
        return confinement

    async def admit(self, job_id: str, lease_ms: int) -> None:
        """Once this returns, the node's lease is never longer than that job's.

        So a later kernel knows how long to wait.
        """
        self.leases_ms[job_id] = node_lease_ms(lease_ms)
        try:
            await self._renew()
        except BaseException:
            self.dismiss(job_id)
            raise
        self._leases_changed.set()

    def dismiss(self, job_id: str) -> None:
        self.leases_ms.pop(job_id, None)
        self.note_use()

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    async def end_attempt(self, *attempt_ids: str, grace_s: float = 0) -> None:
        request = api.EndAttemptsRequest(attempt_ids=attempt_ids, grace_ms=round(grace_s * 1000))
        try:
            await self.ask_node(lambda stub: stub.EndAttempts(request))
        except SupervisorError:
            self.lose("could not end an attempt")
            await self.fenced()

    async def ask_node(self, rpc: "Callable[[NodeServiceAsyncStub], Awaitable[T]]") -> T:
        return await self._node_service.call(lambda channel: rpc(NodeServiceStub(channel)))

    def lose(self, how: str) -> None:
        """`how` follows the node's name in a sentence. Only the first counts."""
        if not self.loss:
            self.loss = f"The node {self.node.name} {how}."
            log.info("%s", self.loss)
            self._lost.set_result(None)
            self._hang_up()

    async def fenced(self) -> None:
        """Returns when it is lost, and has surely stopped."""
        await asyncio.shield(self._lost)
        await asyncio.sleep(self._fenced_at - time.monotonic())

    async def unless_lost(self, start: Callable[[], Awaitable[T]]) -> T:
        """A call to a node that is cut off just waits. This ends the wait when the lease does."""
        if self.loss:
            raise HostLost(self.loss)
        work = asyncio.ensure_future(start())
        try:
            either: list[asyncio.Future[Any]] = [work, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
        except grpc.RpcError as failure:
            error = from_rpc_error(failure)
            if not isinstance(error, Unavailable):
                raise error from None
            self.lose("was lost")
        finally:
            work.cancel()
        raise HostLost(self.loss)

    async def close(self) -> None:
        self.lose("was let go")
        await self._tasks.cancel()
        await super().close()

    async def _keep_lease(self) -> None:
        with suppress(HostLost):
            while self.leases_ms or time.monotonic() - self._used_at < _IDLE_S:
                await self._renew()
                self._leases_changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._leases_changed.wait(), self._lease_ms() / 1000 / _RENEWALS_PER_LEASE)
        self.lose("was let go")

    async def _renew(self) -> None:
        async with self._renewing:
            request = api.RenewLeaseRequest(from_ms=self._reading_ms, lease_ms=self._lease_ms())
            # With no answer, the node may have this lease or the last.
            stops_at = self._reading_at + time_to_stop_s(request.lease_ms)
            self._fenced_at = max(self._fenced_at, stops_at)
            try:
                async with asyncio.timeout(self._lease_ends_at - time.monotonic()):
                    renewed = await self.ask_node(lambda stub: stub.RenewLease(request))
            except (TimeoutError, SupervisorError):
                self.lose("was cut off until its lease ran out")
                raise HostLost(self.loss) from None
            self._lease_ends_at, self._fenced_at = self._reading_at + request.lease_ms / 1000, stops_at
            self._reading_ms, self._reading_at = renewed.now_ms, time.monotonic()

    def _lease_ms(self) -> int:
        return min(self.leases_ms.values(), default=limits.LEASE_MS)


class _NodeService(Endpoint):
    """One of a node's services. It has one life, which is the node's, and so it is its own endpoint."""

    def __init__(self, host: NodeHost, address: str) -> None:
        super().__init__(address)
        self._host = host

    async def endpoint(self, address: str = "") -> Endpoint:
        if self._host.loss:
            raise HostLost(self._host.loss)
        return self

    async def call(self, rpc: Callable[[grpc.aio.Channel], Awaitable[T]], address: str = "", tries: int = 1) -> T:
        return await self._host.unless_lost(lambda: rpc(self.channel))

    async def stop(self) -> None:
        """It ends with the actor."""

    async def died(self) -> None:
        await self._host.fenced()

    async def kill_if_frozen(self, patience_s: float = 3) -> bool:
        request = api.CheckServicesRequest(patience_ms=round(patience_s * 1000))
        try:
            await self._host.ask_node(lambda stub: stub.CheckServices(request))
        except SupervisorError:
            await self.kill()
            return True
        return False

    async def kill(self) -> None:
        self._host.lose("was lost")
        task = asyncio.current_task()
        # A task that is cancelled is leaving with the kernel, and the next kernel does the waiting.
        if not (task and task.cancelling()):
            await self._host.fenced()
