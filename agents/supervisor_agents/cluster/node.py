"""The node service, which keeps guarantee 3, fenced, across the network.

Ray cannot be relied on to stop anything. It reports a cut-off actor dead minutes before the actor ends, and the actor's
daemons outlive it. So the node stops itself. Everything here carries this node's tag. When the lease runs out, or the
actor's pipe closes, or a service dies, all that has the tag is killed, and this process leaves.

A renewal counts from a reading of this machine's clock that the kernel has already received. So however late it
arrives, it cannot put the end later than the kernel reckons, and the two clocks need not agree on the time.
"""

import asyncio
import fcntl
import itertools
import json
import logging
import os
import select
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.git.runner import Git
from supervisor_agents.launch.launcher import find_program
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS
from supervisor_proto.runtime.server.serving import Context, configure_logging, start_server
from supervisor_proto.runtime.system import ray_variables
from supervisor_proto.runtime.system.environment import own_environment, variables_of, without_forges
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.processes import end_tagged
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1.common_pb2 import TurnOptions
from supervisor_proto.v1.nodes_pb2_grpc import NodeServiceServicer
from supervisor_proto.v1.tool_host_pb2 import Workspace

log = logging.getLogger("supervisor_agents.cluster.node")

_TAG = "AGENT_SUPERVISOR_NODE"
_SERVICES = {"engine": "supervisor_agents.engines", "tool-host": "supervisor_agents.tools"}
# Ray sets these for an actor. With the first, a job's tests would use one core.
_SET_BY_RAY = ("OMP_NUM_THREADS", "PYTHONBREAKPOINT", "SPT_NOENV")
# No job is here before the first renewal.
_FIRST_LEASE_MS = 120_000
_WATCH_EVERY_S = 0.1
_CHECK_EVERY_S = 15
_CHECK_PATIENCE_S = 45
# Unlike the monotonic clock, Linux's boot clock counts sleep.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Node(NodeServiceServicer):
    def __init__(self, paths: StatePaths, private_paths: list[str]) -> None:
        self._paths, self._private_paths = paths, private_paths
        self._tag = os.environ[_TAG] = str(paths.database.parent)
        self._lease_ends_ms = _now_ms() + _FIRST_LEASE_MS
        self._is_frozen = False
        self._services: list[subprocess.Popen[bytes]] = []

    async def serve(self, announcement: int) -> None:
        """Once it is ready, it writes where its sockets are to the descriptor `announcement`."""
        self._clear_up_after_predecessor()
        for name, module in _SERVICES.items():
            argv = [sys.executable, "-P", "-m", module, self._paths.address(name)]
            self._services.append(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))  # noqa: ASYNC220
        # A thread, so that nothing that keeps the event loop busy can delay the end.
        threading.Thread(target=self._watch, daemon=True).start()
        server = await start_server(self._paths.address("node"), [self])
        for service in self._services:
            assert service.stdout
            await asyncio.to_thread(service.stdout.readline)
        sockets = {name: str(self._paths.socket(name)) for name in ["node", *_SERVICES]}
        os.write(announcement, json.dumps(sockets).encode() + b"\n")
        while await server.wait_for_termination(_CHECK_EVERY_S):
            await self._check_services(_CHECK_PATIENCE_S)

    async def DescribeNode(self, request: api.DescribeNodeRequest, context: Context) -> api.DescribeNodeResponse:
        disk_id = self._paths.folder / "disk-id"
        if not disk_id.exists():
            replace_file(disk_id, uuid.uuid4().hex)
        empty_folder = self._paths.database.with_name("empty")
        empty_folder.mkdir(exist_ok=True)
        return api.DescribeNodeResponse(
            empty_folder=str(empty_folder),
            disk_id=disk_id.read_text(),
            state=str(self._paths.database),
            environment=without_forges(own_environment()),
            private_paths=map(os.fsencode, self._private_paths),
            now_ms=_now_ms(),
        )

    async def RenewLease(self, request: api.RenewLeaseRequest, context: Context) -> api.RenewLeaseResponse:
        if _now_ms() >= self._lease_ends_ms:
            raise ServiceLost("The node's lease has run out.")
        self._lease_ends_ms = request.from_ms + request.lease_ms
        return api.RenewLeaseResponse(now_ms=_now_ms())

    async def ListNodeAgents(self, request: api.ListNodeAgentsRequest, context: Context) -> api.ListNodeAgentsResponse:
        return await asyncio.to_thread(_list_agents, request)

    async def EndAttempts(self, request: api.EndAttemptsRequest, context: Context) -> api.EndAttemptsResponse:
        grace_s = request.grace_ms / 1000
        while await asyncio.to_thread(end_tagged, request.attempt_ids, grace_s=grace_s):
            grace_s = 0
        return api.EndAttemptsResponse()

    async def CheckServices(self, request: api.CheckServicesRequest, context: Context) -> api.CheckServicesResponse:
        await self._check_services(request.patience_ms / 1000)
        if self._is_frozen:
            raise ServiceLost("A service of the node's does not answer.")
        return api.CheckServicesResponse()

    async def _check_services(self, patience_s: float) -> None:
        for name in _SERVICES:
            async with grpc.aio.insecure_channel(self._paths.address(name), CHANNEL_OPTIONS) as channel:
                health: Any = health_pb2_grpc.HealthStub(channel)
                try:
                    await health.Check(health_pb2.HealthCheckRequest(), timeout=patience_s)
                except grpc.RpcError:
                    self._is_frozen = True

    def _watch(self) -> None:
        try:
            while not (why := self._reason_to_leave()):
                pass
            self._end_everything()
            log.warning("the node has ended all of its processes, because %s", why)
        finally:
            os._exit(0)

    def _reason_to_leave(self) -> str:
        if select.select([sys.stdin], [], [], _WATCH_EVERY_S)[0]:
            return "its actor has gone"
        if _now_ms() >= self._lease_ends_ms:
            return "its lease ran out"
        if self._is_frozen or any(service.poll() is not None for service in self._services):
            return "a service died or froze"
        return ""

    def _end_everything(self) -> None:
        while end_tagged([self._tag], tag=_TAG):
            pass

    def _clear_up_after_predecessor(self) -> None:
        self._end_everything()
        # Nothing runs in this folder now, so these were left by a Git that was killed.
        for lock in list(self._paths.database.parent.glob("mirrors/*/.git/**/*.lock")):
            lock.unlink()


def _list_agents(request: api.ListNodeAgentsRequest) -> api.ListNodeAgentsResponse:
    path = variables_of(request.environment).get("PATH", os.defpath)
    context = AgentContext(request.environment, "", "", TurnOptions())
    presets = registry.presets()
    found = api.ListNodeAgentsResponse(has_git=bool(find_program("git", path)))
    found.has_login.update({name: presets[name].has_login(context) for name in presets if find_program(name, path)})
    if found.has_git and find_program("git-lfs", path):
        git = Git(Workspace(environment=request.environment), Path("/"))
        found.has_git_lfs = bool(git.setting("filter.lfs.smudge"))
    return found


def _now_ms() -> int:
    return time.clock_gettime_ns(_CLOCK) // 1_000_000


def _take_folder(owner: str, node_id: str) -> StatePaths:
    """It is locked for as long as this process lives. Nodes that share a home folder each get their own."""
    for number in itertools.count():
        paths = StatePaths.locate(f"~/.agent-supervisor/nodes/{owner}-{socket.gethostname()}-{number}/node")
        paths.create_folder()
        lock = os.open(paths.lock("node"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if os.read(lock, 1024).decode() != node_id:
                continue
            # It is this node's last service, which leaves when its lease runs out, if not before.
            fcntl.flock(lock, fcntl.LOCK_EX)
        os.ftruncate(lock, 0)
        os.pwrite(lock, node_id.encode(), 0)
        break
    return paths


def _shed_what_ray_has_set() -> None:
    for name in list(os.environ):
        if name.startswith(ray_variables.PREFIX) or name in _SET_BY_RAY:
            del os.environ[name]
    # Only root may undo the low priority. `ray start` can be told not to set it.
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, 0)
    # Or this process would be the first to be killed when memory runs short.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("0")


def main() -> None:
    private_paths = ray_variables.credential_files(os.environ)
    _shed_what_ray_has_set()
    paths = _take_folder(*sys.argv[1:])
    announcement = os.dup(sys.stdout.fileno())
    # From here on nothing is printed where Ray would log it.
    with open(paths.log, "ab") as own_log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(own_log.fileno(), stream.fileno())
    configure_logging("node")
    asyncio.run(Node(paths, private_paths).serve(announcement))


if __name__ == "__main__":
    main()
