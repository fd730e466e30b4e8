"""The DriverService."""

import asyncio
import importlib.util
import itertools
import os
import socket
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import psutil

from supervisor_agents.cluster.actor import is_secured
from supervisor_agents.cluster.tunnel import Tunnel
from supervisor_agents.network.addresses import own_ips
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import EngineNotReady, ServiceLost, SupervisorError
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system import ray_variables
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1.nodes_pb2_grpc import DriverServiceServicer

if TYPE_CHECKING:
    from supervisor_agents.cluster.ray_cluster import Actor

_HEAD_TIMEOUT_S = 5


class Driver(DriverServiceServicer):
    async def Connect(self, request: api.ConnectRequest, context: Context) -> api.ConnectResponse:
        if not importlib.util.find_spec("ray"):
            raise EngineNotReady("--cluster needs Ray, which is not installed. Install agent-supervisor[cluster].")
        for name, value in variables_of(request.environment).items():
            if name.startswith(ray_variables.PREFIX) or name == "HOME":
                os.environ[name] = value
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        return await asyncio.to_thread(_connect, request.address)

    async def ListNodes(self, request: api.ListNodesRequest, context: Context) -> api.ListNodesResponse:
        from supervisor_agents.cluster import ray_cluster

        with _plain_errors():
            return api.ListNodesResponse(nodes=await asyncio.to_thread(ray_cluster.nodes, with_room=request.with_room))

    async def Reserve(self, request: api.ReserveRequest, context: Context) -> AsyncIterator[api.ReserveResponse]:
        from supervisor_agents.cluster import ray_cluster

        with _plain_errors():
            async with ray_cluster.reservation(request.spec, request.excluded_node_ids) as node_id:
                yield api.ReserveResponse(node_id=node_id)
                await asyncio.Event().wait()

    async def OpenNode(self, request: api.OpenNodeRequest, context: Context) -> AsyncIterator[api.OpenNodeResponse]:
        from supervisor_agents.cluster import ray_cluster

        async with AsyncExitStack() as stack:
            with _plain_errors():
                actor = await asyncio.to_thread(ray_cluster.Actor, request.node_id)
                stack.callback(asyncio.get_running_loop().run_in_executor, None, actor.kill)
                started = await actor.call("start", __version__, request.owner, request.node_id)
            if "lacks" in started:
                raise EngineNotReady(one_line(started["lacks"], 400))

            tunnel, numbers = Tunnel(limits.RAY_CALL_BYTES), itertools.count()
            pumps = Tasks(lambda error: None)
            stack.push_async_callback(pumps.cancel)
            stack.callback(tunnel.close)
            directions = [pumps.start(_send(tunnel, actor)), pumps.start(_receive(tunnel, actor))]
            paths, name = StatePaths(Path(request.state)), uuid.uuid4().hex[:8]
            addresses = {}
            for service in ("node", "engine", "tool-host"):
                path = paths.socket(f"{service}-{name}")
                server = await asyncio.start_unix_server(partial(_carry, tunnel, numbers, service), path)
                stack.callback(path.unlink, missing_ok=True)
                stack.callback(server.close)
                addresses[service.replace("-", "_")] = paths.address(f"{service}-{name}")
            yield api.OpenNodeResponse(is_secured=started["is_secured"], **addresses)
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)


def _connect(address: str) -> api.ConnectResponse:
    is_client = address.startswith("ray://")
    head = urlsplit(address if is_client else f"//{address}")
    # Ray would try for minutes, or end this process without a word.
    try:
        with socket.create_connection((head.hostname, head.port or 0), _HEAD_TIMEOUT_S) as connection:
            head_ip = connection.getpeername()[0]
    except OSError as error:
        why = error.strerror or "timed out"
        raise EngineNotReady(f"Nothing answers at {address} ({why}). Check the address, and start the head.") from None
    if not is_client and not any(each.info["name"] == "raylet" for each in psutil.process_iter(["name"])):
        raise EngineNotReady(
            f"A head's own address works only on a machine that is a node of the cluster. From here, use "
            f"--cluster ray://{head.hostname}:10001."
        )

    from supervisor_agents.cluster import ray_cluster

    try:
        ray_cluster.connect(address)
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
        said = lines[-1] if "Traceback" in str(error) else " ".join(lines)
        raise EngineNotReady(
            f"Ray could not connect to {address}: {one_line(said, 400)}\n"
            "This machine needs the cluster's token and TLS variables, and its versions of Ray and Python."
        ) from None
    return api.ConnectResponse(is_secured=is_secured(), own_ips=own_ips(), head_ip=head_ip)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Ray's client raises errors of every kind once it has lost its server."""
    try:
        yield
    except SupervisorError:
        raise
    except Exception as error:
        raise ServiceLost(f"Ray failed: {one_line(str(error) or type(error).__name__, 300)}") from None


async def _carry(
    tunnel: Tunnel, numbers: Iterator[int], service: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    number = next(numbers)
    tunnel.attach(number, writer)
    await tunnel.carry(number, service, reader)


async def _send(tunnel: Tunnel, actor: "Actor") -> None:
    """One call at a time, since an async actor may run several out of order."""
    for batch_number in itertools.count(1):
        frames = await tunnel.next_batch()
        if not frames:
            return
        await actor.call_until_answered("send", batch_number, frames)


async def _receive(tunnel: Tunnel, actor: "Actor") -> None:
    for batch_number in itertools.count(1):
        frames = await actor.call_until_answered("receive", batch_number)
        if not frames:
            return
        for frame in frames:
            tunnel.deliver(frame)
