"""A machine that runs attempts: its engine, its tool host and its folders. Each call here is safe to retry."""

import asyncio
import logging
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from supervisor_kernel.hosts.services import Callee
from supervisor_kernel.hosts.tool_stream import ToolStream
from supervisor_proto.runtime.errors import EngineNotReady, SupervisorError
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.environment import without_forges
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1 import tool_host_pb2 as api
from supervisor_proto.v1.common_pb2 import EngineSpec, Environment, TurnOptions, Worker
from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest, DescribeEngineResponse
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceStub
from supervisor_proto.v1.forges_pb2_grpc import ForgeServiceStub
from supervisor_proto.v1.git_pb2 import GitBaseline, GitEvidence
from supervisor_proto.v1.nodes_pb2_grpc import TransferServiceStub
from supervisor_proto.v1.proof_pb2_grpc import ProofServiceStub
from supervisor_proto.v1.records_pb2 import Effect
from supervisor_proto.v1.sandbox_pb2 import Confinement, Sandbox
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceStub
from supervisor_proto.v1.worktrees_pb2 import LocatePlaceResponse, Place
from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceStub

if TYPE_CHECKING:
    from supervisor_proto.v1.forges_pb2_grpc import ForgeServiceAsyncStub
    from supervisor_proto.v1.nodes_pb2_grpc import TransferServiceAsyncStub
    from supervisor_proto.v1.proof_pb2_grpc import ProofServiceAsyncStub
    from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceAsyncStub

log = logging.getLogger(__name__)
T = TypeVar("T")

_DESCRIBE_TIMEOUT_S = 90


@dataclass(frozen=True)
class Folders:
    """As the host's own processes see them."""

    worktrees: str
    # The tool host keeps its notes about each worktree in here.
    scratch: str
    # The private files of sandboxes that are no job's, and each sandboxed attempt's temporary ones.
    sandboxes: str
    # The package caches that sandboxes share.
    caches: str
    # The supervisor's own files, which no tool may touch.
    private: list[bytes]
    log: str

    @classmethod
    def beside(cls, paths: StatePaths, *, also_private: Iterable[bytes] = (), log: str = "") -> "Folders":
        return cls(
            worktrees=str(paths.worktrees),
            scratch=str(paths.folder / "jobs"),
            sandboxes=str(paths.folder / "sandboxes"),
            caches=str(paths.folder / "caches"),
            private=[*map(os.fsencode, paths.private), *also_private],
            log=log or str(paths.log),
        )


class Host(ABC):
    def __init__(self, engine: Callee, tool_host: Callee, folders: Folders) -> None:
        self.engine, self.tool_host, self.folders = engine, tool_host, folders
        # Why it can no longer be used, as a sentence. Empty for as long as it can.
        self.loss = ""
        self._tool_stream: ToolStream | None = None
        self._streams = Tasks(lambda error: log.error("the stream to the tool host failed", exc_info=error))

    @abstractmethod
    async def end_attempt(self, *attempt_ids: str, grace_s: float = 0) -> None:
        """Returns only when every process that they started is known to be gone."""

    async def tool_stream(self) -> ToolStream:
        endpoint = await self.tool_host.endpoint()
        if not self._tool_stream or self._tool_stream.host is not endpoint:
            self._tool_stream = ToolStream(endpoint)
            self._streams.start(self._tool_stream.carry())
        return self._tool_stream

    async def close(self) -> None:
        await asyncio.gather(self.engine.stop(), self.tool_host.stop())
        # A call that was retried meanwhile may have started another tool host, which ends with its stream.
        await self._streams.cancel()

    def workspace(self, root: str, attempt_id: str, environment: Environment) -> api.Workspace:
        return api.Workspace(
            root=root, private_paths=self.folders.private, environment=environment, attempt_id=attempt_id
        )

    def confinement(self, sandbox: Sandbox, attempt_id: str) -> Confinement:
        """With a `folder` that goes when the attempt ends."""
        temporary = posixpath.join(self.folders.sandboxes, f".attempt-{attempt_id}")
        confinement = Confinement(sandbox=sandbox, temporary=temporary, folder=posixpath.join(temporary, "session"))
        confinement.caches, confinement.worktrees = self.folders.caches, self.folders.worktrees
        return confinement

    async def check_sandbox(self, workspace: api.Workspace) -> None:
        request = api.CheckSandboxRequest(workspace=workspace)
        await self.tool_host.call(lambda channel: ToolHostServiceStub(channel).CheckSandbox(request))

    async def close_sandbox(self, workspace: api.Workspace) -> api.CloseSandboxResponse:
        """Never fails, because an attempt must end. The next step of a job saves what this could not."""
        if not workspace.HasField("confinement"):
            return api.CloseSandboxResponse()
        request = api.CloseSandboxRequest(workspace=workspace)
        try:
            return await self.tool_host.call(lambda channel: ToolHostServiceStub(channel).CloseSandbox(request))
        except SupervisorError as error:
            return api.CloseSandboxResponse(notices=[f"The sandbox could not be closed. {error}"])

    async def remove_sandbox(self, folder: str) -> None:
        request = api.RemoveSandboxRequest(folder=folder)
        await self.tool_host.call(lambda channel: ToolHostServiceStub(channel).RemoveSandbox(request))

    async def describe_engine(
        self,
        engine: EngineSpec,
        worker: Worker,
        environment: Environment,
        root: str = "",
        options: TurnOptions | None = None,
        *,
        is_new: bool = False,
    ) -> DescribeEngineResponse:
        request = DescribeEngineRequest(
            engine=engine,
            worker=worker,
            environment=without_forges(environment),
            root=root,
            options=options,
            is_for_new_session=is_new,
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
        if engine.address:
            described.warnings.append(cannot_be_fenced(engine.address))
        return described

    async def describe_workspace(self, root: str) -> api.DescribeWorkspaceResponse:
        request = api.DescribeWorkspaceRequest(root=root)
        return await self.tool_host.call(
            lambda channel: ToolHostServiceStub(channel).DescribeWorkspace(request, metadata=tracing.metadata())
        )

    def scratch_for(self, job_id: str) -> str:
        return posixpath.join(self.folders.scratch, job_id)

    def place_for(self, found: LocatePlaceResponse, *, label: str, branch: str, job_id: str, in_place_at: str) -> Place:
        """Where a job is to work. `in_place_at` is its root, if it is to have no worktree."""
        place = Place(scratch=self.scratch_for(job_id))
        place.MergeFrom(found.place)
        if in_place_at:
            place.worktree, place.root = found.place.repository or in_place_at, in_place_at
        else:
            place.worktree, place.branch = posixpath.join(found.place.worktree, label), branch
            place.root = posixpath.normpath(posixpath.join(place.worktree, found.prefix))
        return place

    def trial_place_for(self, place: Place, job_id: str) -> Place:
        """Where that job's trials are run."""
        worktrees = posixpath.dirname(place.worktree) if place.branch else self.folders.worktrees
        folder = posixpath.join(worktrees, f"trial-{job_id[:8]}")
        root = posixpath.normpath(posixpath.join(folder, posixpath.relpath(place.root, place.worktree)))
        return Place(repository=place.repository, worktree=folder, root=root, scratch=f"{place.scratch}-trial")

    async def forges(self, rpc: "Callable[[ForgeServiceAsyncStub], Awaitable[T]]", *, only_once: bool = False) -> T:
        """`only_once` is for a call that changes something on a forge, and so is not safe to retry."""
        return await self.tool_host.call(lambda channel: rpc(ForgeServiceStub(channel)), tries=1 if only_once else 3)

    async def proofs(self, rpc: "Callable[[ProofServiceAsyncStub], Awaitable[T]]") -> T:
        return await self.tool_host.call(lambda channel: rpc(ProofServiceStub(channel)))

    async def worktrees(self, rpc: "Callable[[WorktreeServiceAsyncStub], Awaitable[T]]") -> T:
        return await self.tool_host.call(lambda channel: rpc(WorktreeServiceStub(channel)))

    async def transfers(self, rpc: "Callable[[TransferServiceAsyncStub], Awaitable[T]]") -> T:
        return await self.tool_host.call(lambda channel: rpc(TransferServiceStub(channel)))

    async def capture_baseline(self, workspace: api.Workspace) -> GitBaseline:
        request = api.CaptureBaselineRequest(workspace=workspace)
        response = await self.tool_host.call(
            lambda channel: ToolHostServiceStub(channel).CaptureBaseline(request, metadata=tracing.metadata())
        )
        return response.baseline

    async def git_evidence(self, workspace: api.Workspace, baseline: GitBaseline) -> GitEvidence:
        """Never fails, because an attempt must end whether or not there is evidence."""
        if not baseline.in_repository or baseline.error:
            return GitEvidence(in_repository=baseline.in_repository, error=baseline.error)
        request = api.CompareWithBaselineRequest(workspace=workspace, baseline=baseline)
        try:
            response = await self.tool_host.call(
                lambda channel: ToolHostServiceStub(channel).CompareWithBaseline(request, metadata=tracing.metadata())
            )
        except SupervisorError as error:
            return GitEvidence(in_repository=True, error=str(error))
        return response.evidence

    async def hash_on_disk(self, workspace: api.Workspace, effect: Effect) -> str | None:
        request = api.InspectWriteRequest(workspace=workspace, effect_id=effect.effect_id, path=effect.write.path)
        request.destination = effect.write.destination
        try:
            response = await self.tool_host.call(
                lambda channel: ToolHostServiceStub(channel).InspectWrite(request, metadata=tracing.metadata())
            )
        except SupervisorError:
            return None
        return response.sha256 if response.HasField("sha256") else None


def cannot_be_fenced(address: str) -> str:
    return (
        f"The engine at {address} is not the supervisor's, which cannot end it. Its tool calls are refused once a turn "
        "is over, but it may go on calling its model, or working by itself."
    )
