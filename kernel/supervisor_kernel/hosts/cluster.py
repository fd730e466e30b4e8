"""A cluster as the kernel has it: a driver, and a host for each node that is in use."""

import asyncio
import hashlib
import os
import time
import uuid
from collections.abc import AsyncIterable, Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import grpc

from supervisor_kernel.hosts.node import HostLost, NodeHost
from supervisor_kernel.hosts.services import Endpoint, Services
from supervisor_proto.runtime.errors import EngineNotReady, SupervisorError, Unavailable, from_rpc_error
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.environment import without_forges
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1.cluster_pb2 import ClusterSpec, Node
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.nodes_pb2_grpc import DriverServiceStub, NodeServiceStub

if TYPE_CHECKING:
    from supervisor_proto.v1.nodes_pb2_grpc import DriverServiceAsyncStub

T = TypeVar("T")

DRIVER_MODULE = "supervisor_agents.cluster"
_CONNECT_TIMEOUT_S = 90
_LIST_TIMEOUT_S = 20
_OPEN_TIMEOUT_S = 90
# All who wait for a cluster share one look at it for this long, and for longer if it failed.
_LISTING_IS_FRESH_S = 2
_FAILURE_IS_FRESH_S = 10
# A node that was lost is tried last for this long, since Ray takes a minute to notice.
_SUSPECT_S = 90
# Things that a node may lack.
NO_ANSWER = "an actor that answers"
_NOT_SECURED = "Ray's token and TLS, without which no key is sent to it. Turn both on, or add --private-network"


class Reservation(NamedTuple):
    node_id: str
    release: Callable[[], object]


class Cluster:
    def __init__(self, address: str, paths: StatePaths, services: Services) -> None:
        self.address, self._paths = address, paths
        digest = hashlib.sha256(address.encode()).hexdigest()[:8]
        self._driver = services.named(f"driver-{digest}", DRIVER_MODULE)
        self._owner = f"{_kernels_name(paths)}-{digest}"
        self._connected: Endpoint | None = None
        self._connection = api.ConnectResponse()
        self._listing: asyncio.Task[list[Node]] | None = None
        self._stale_at = 0.0
        self._ips: set[str] = set()
        # By node id.
        self._hosts: dict[str, asyncio.Task[NodeHost]] = {}
        self._suspect_until: dict[str, float] = {}
        # Whoever waits for one hears of its failure.
        self._tasks = Tasks(lambda error: None)

    @property
    def is_connected(self) -> bool:
        return bool(self._connected and self._connected.process and self._connected.process.returncode is None)

    async def nodes(self, environment: Environment) -> list[Node]:
        """Connects if need be, with Ray's variables from `environment`. The answer may be a few seconds old."""
        if not self._listing or (self._listing.done() and time.monotonic() > self._stale_at):
            self._listing = self._tasks.start(self._list(environment, with_room=False))
        return await asyncio.shield(self._listing)

    async def nodes_afresh(self, environment: Environment, *, with_room: bool = False) -> list[Node]:
        """For a person, who may have just mended the cluster, or their variables."""
        while self._listing and not self._listing.done():
            await asyncio.wait([self._listing])
        self._listing = self._tasks.start(self._list(environment, with_room=with_room))
        return await asyncio.shield(self._listing)

    async def node(self, node_id: str, environment: Environment) -> Node:
        # One that has only just joined is in no earlier list.
        for listing in (self.nodes, self.nodes_afresh):
            for node in await listing(environment):
                if node.node_id == node_id:
                    return node
        raise HostLost("The node has left the cluster.")

    def is_suspect(self, node: Node) -> bool:
        return time.monotonic() < self._suspect_until.get(node.node_id, 0)

    async def reserve(self, spec: ClusterSpec, excluded: Collection[str]) -> Reservation:
        """Waits for as long as there is no room."""
        call = self._stub().Reserve(api.ReserveRequest(spec=spec, excluded_node_ids=excluded))
        try:
            return Reservation((await self._first_answer(call)).node_id, call.cancel)
        except BaseException:
            call.cancel()
            raise

    async def host(self, node: Node, spec: ClusterSpec) -> NodeHost:
        """An EngineNotReady has what the node lacks as its message."""
        connection = self._connection
        is_here = all(ip in connection.own_ips or ip.startswith("127.") for ip in (node.ip, connection.head_ip))
        needs_security = not (is_here or spec.is_private_network)
        if needs_security and not connection.is_secured:
            raise EngineNotReady(_NOT_SECURED)
        if node.node_id not in self._hosts:
            self._hosts[node.node_id] = self._tasks.start(self._open(node))
        host = await asyncio.shield(self._hosts[node.node_id])
        if needs_security and not host.is_secured:
            raise EngineNotReady(_NOT_SECURED)
        host.note_use()
        return host

    async def close(self) -> None:
        await asyncio.gather(*(host.close() for host in self._open_hosts()))
        await self._tasks.cancel()

    async def _list(self, environment: Environment, *, with_room: bool) -> list[Node]:
        driver = await self._driver.endpoint()
        stub = DriverServiceStub(driver.channel)
        try:
            if driver is not self._connected:
                connecting = api.ConnectRequest(address=self.address, environment=without_forges(environment))
                self._connection, self._connected = await stub.Connect(connecting, timeout=_CONNECT_TIMEOUT_S), driver
            nodes = (await stub.ListNodes(api.ListNodesRequest(with_room=with_room), timeout=_LIST_TIMEOUT_S)).nodes
        except grpc.RpcError as failure:
            self._stale_at = time.monotonic() + _FAILURE_IS_FRESH_S
            # The next try gets a new driver, unless jobs are still at work through this one.
            if not any(host.leases_ms for host in self._open_hosts()):
                await driver.kill()
            raise self._error_for(failure) from None
        self._stale_at = time.monotonic() + _LISTING_IS_FRESH_S
        self._ips.update(node.ip for node in nodes)
        return sorted(nodes, key=lambda node: node.name)

    async def _open(self, node: Node) -> NodeHost:
        request = api.OpenNodeRequest(node_id=node.node_id, owner=self._owner, state=str(self._paths.database))
        call = self._stub().OpenNode(request)
        try:
            async with asyncio.timeout(_OPEN_TIMEOUT_S):
                opened = await self._first_answer(call)
                described = await NodeServiceStub(Endpoint(opened.node).channel).DescribeNode(api.DescribeNodeRequest())
        except (TimeoutError, grpc.RpcError, SupervisorError) as error:
            call.cancel()
            self._forget(node)
            raise error if isinstance(error, EngineNotReady) else EngineNotReady(NO_ANSWER) from None
        # The node may be the kernel's own machine.
        described.private_paths.extend(map(os.fsencode, self._paths.private))
        host = NodeHost(node, opened, described, hang_up=call.cancel)
        host.guarded_ips = self._ips

        def when_the_actor_has_gone(_: object) -> None:
            if not host.loss or host.leases_ms:
                self._suspect_until[node.node_id] = time.monotonic() + _SUSPECT_S
            host.lose("was lost")
            self._forget(node)

        call.add_done_callback(when_the_actor_has_gone)
        return host

    def _forget(self, node: Node) -> None:
        self._hosts.pop(node.node_id, None)

    def _open_hosts(self) -> list[NodeHost]:
        return [
            task.result()
            for task in self._hosts.values()
            if task.done() and not task.cancelled() and not task.exception()
        ]

    def _stub(self) -> "DriverServiceAsyncStub":
        assert self._connected
        return DriverServiceStub(self._connected.channel)

    async def _first_answer(self, call: AsyncIterable[T]) -> T:
        try:
            return await anext(aiter(call))
        except grpc.RpcError as failure:
            raise self._error_for(failure) from None

    def _error_for(self, failure: grpc.RpcError) -> SupervisorError:
        error = from_rpc_error(failure)
        if isinstance(error, EngineNotReady):
            return error
        if failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            return EngineNotReady(f"The cluster at {self.address} does not answer. Check its head, and the link to it.")
        why = "Its driver has ended." if isinstance(error, Unavailable) else str(error)
        return EngineNotReady(f"The cluster at {self.address} was lost. {why} See {self._paths.log}.")


class Clusters:
    def __init__(self, paths: StatePaths, services: Services) -> None:
        self._paths, self._services = paths, services
        self._by_address: dict[str, Cluster] = {}

    def at(self, address: str) -> Cluster:
        if address not in self._by_address:
            self._by_address[address] = Cluster(address, self._paths, self._services)
        return self._by_address[address]

    async def close(self) -> None:
        await asyncio.gather(*(cluster.close() for cluster in self._by_address.values()))


def _kernels_name(paths: StatePaths) -> str:
    """It lasts as long as the state file's folder.

    Kernels that share a cluster keep out of each other's files by it.
    """
    path = paths.folder / "name-on-nodes"
    if not path.exists():
        replace_file(path, uuid.uuid4().hex[:8])
    return path.read_text()
