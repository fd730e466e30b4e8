"""The kernel's services, and its single calls to the engine and the tool host, all of which may be repeated."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from supervisor_kernel.effects.tool_stream import ToolStream
from supervisor_kernel.services import Service
from supervisor_proto.runtime import tracing
from supervisor_proto.runtime.errors import EngineNotReady, SupervisorError
from supervisor_proto.runtime.paths import StatePaths
from supervisor_proto.runtime.tasks import Tasks
from supervisor_proto.v1 import tool_host_pb2 as host
from supervisor_proto.v1.common_pb2 import EngineSpec, Environment, TurnOptions, Worker
from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest, DescribeEngineResponse
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceStub
from supervisor_proto.v1.git_pb2 import GitBaseline, GitEvidence
from supervisor_proto.v1.records_pb2 import Effect
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceStub
from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceStub

if TYPE_CHECKING:
    from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceAsyncStub

log = logging.getLogger(__name__)
T = TypeVar("T")

_DESCRIBE_TIMEOUT_S = 90


class Callouts:
    def __init__(self, paths: StatePaths) -> None:
        self.paths = paths
        self.services: dict[str, Service] = {}
        self.engine = self.service("engine", "supervisor_agents.engines")
        self.tool_host = self.service("tool-host", "supervisor_agents.tools")
        self._tool_stream: ToolStream | None = None
        self._streams = Tasks(lambda error: log.error("the stream to the tool host failed", exc_info=error))

    def service(self, name: str, module: str) -> Service:
        """The one service of this name. `kernel status` lists it while it runs, and it stops with the kernel."""
        return self.services.setdefault(name, Service(name, module, self.paths))

    async def tool_stream(self) -> ToolStream:
        endpoint = await self.tool_host.endpoint()
        if not self._tool_stream or self._tool_stream.host is not endpoint:
            self._tool_stream = ToolStream(endpoint)
            self._streams.start(self._tool_stream.carry())
        return self._tool_stream

    async def close(self) -> None:
        await asyncio.gather(*(service.stop() for service in self.services.values()))
        # A call that was retried meanwhile may have started another tool host, which ends with its stream.
        await self._streams.cancel()

    def workspace(self, root: str, attempt_id: str, environment: Environment) -> host.Workspace:
        private = [os.fsencode(path) for path in self.paths.private]
        return host.Workspace(root=root, private_paths=private, environment=environment, attempt_id=attempt_id)

    async def describe_engine(
        self,
        engine: EngineSpec,
        worker: Worker,
        environment: Environment,
        root: str = "",
        options: TurnOptions | None = None,
    ) -> DescribeEngineResponse:
        request = DescribeEngineRequest(
            engine=engine, worker=worker, environment=environment, root=root, options=options
        )
        described = await self.engine.call(
            lambda channel: EngineServiceStub(channel).DescribeEngine(
                request, metadata=tracing.metadata(), timeout=_DESCRIBE_TIMEOUT_S
            ),
            engine.address,
        )
        if not described.tier:
            raise EngineNotReady(f"The engine at {engine.address} did not say which tier it keeps to.")
        # Where the keys go, and what the agent may do, are not for an engine to change.
        described.engine.address = engine.address
        described.worker.permissions = worker.permissions
        return described

    async def describe_workspace(self, root: str) -> host.DescribeWorkspaceResponse:
        request = host.DescribeWorkspaceRequest(root=root)
        return await self.tool_host.call(
            lambda channel: ToolHostServiceStub(channel).DescribeWorkspace(request, metadata=tracing.metadata())
        )

    async def worktrees(self, rpc: "Callable[[WorktreeServiceAsyncStub], Awaitable[T]]") -> T:
        return await self.tool_host.call(lambda channel: rpc(WorktreeServiceStub(channel)))

    async def capture_baseline(self, workspace: host.Workspace) -> GitBaseline:
        request = host.CaptureBaselineRequest(workspace=workspace)
        response = await self.tool_host.call(
            lambda channel: ToolHostServiceStub(channel).CaptureBaseline(request, metadata=tracing.metadata())
        )
        return response.baseline

    async def git_evidence(self, workspace: host.Workspace, baseline: GitBaseline) -> GitEvidence:
        """Never fails, because an attempt must end whether or not there is evidence."""
        if not baseline.in_repository or baseline.error:
            return GitEvidence(in_repository=baseline.in_repository, error=baseline.error)
        request = host.CompareWithBaselineRequest(workspace=workspace, baseline=baseline)
        try:
            response = await self.tool_host.call(
                lambda channel: ToolHostServiceStub(channel).CompareWithBaseline(request, metadata=tracing.metadata())
            )
        except SupervisorError as error:
            return GitEvidence(in_repository=True, error=str(error))
        return response.evidence

    async def hash_on_disk(self, workspace: host.Workspace, effect: Effect) -> str | None:
        request = host.InspectWriteRequest(workspace=workspace, effect_id=effect.effect_id, path=effect.write.path)
        request.destination = effect.write.destination
        try:
            response = await self.tool_host.call(
                lambda channel: ToolHostServiceStub(channel).InspectWrite(request, metadata=tracing.metadata())
            )
        except SupervisorError:
            return None
        return response.sha256 if response.HasField("sha256") else None
