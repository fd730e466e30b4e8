"""The WorktreeService."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol, TypeVar

from supervisor_agents.git.runner import plain_errors
from supervisor_agents.worktrees import committing, hooks, merging, places, removal, staging, summary
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import worktrees_pb2 as api
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceServicer


class _AboutAPlace(Protocol):
    @property
    def workspace(self) -> Workspace: ...
    @property
    def place(self) -> api.Place: ...


R = TypeVar("R", bound=_AboutAPlace)
T = TypeVar("T")


class Worktrees(WorktreeServiceServicer):
    def __init__(self) -> None:
        # Git's own locks fail instead of waiting, so work on one repository takes turns.
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    async def LocatePlace(self, request: api.LocatePlaceRequest, context: Context) -> api.LocatePlaceResponse:
        return await asyncio.to_thread(places.locate, request)

    async def PreparePlace(self, request: api.PreparePlaceRequest, context: Context) -> api.PreparePlaceResponse:
        if not request.place.repository:
            return api.PreparePlaceResponse()
        if not request.after:
            # All that it checks out is the user's own.
            request.workspace.ClearField("confinement")
        return await self._change(places.prepare, request, must_exist=False)

    async def BeginStep(self, request: api.BeginStepRequest, context: Context) -> api.BeginStepResponse:
        if not request.place.repository:
            return api.BeginStepResponse(command=request.command)
        return await self._change(committing.begin_step, request, keep_staged=request.on_staged_merge)

    async def CommitWork(self, request: api.CommitWorkRequest, context: Context) -> api.CommitWorkResponse:
        if not request.place.repository:
            return api.CommitWorkResponse()
        return await self._change(committing.commit_work, request)

    async def DiffWork(self, request: api.DiffWorkRequest, context: Context) -> api.DiffWorkResponse:
        worktree = Worktree(request.workspace, request.place)
        with plain_errors(worktree.folder):
            return api.DiffWorkResponse(patch=await asyncio.to_thread(summary.patch, worktree, request))

    async def BringInTarget(self, request: api.BringInTargetRequest, context: Context) -> api.BringInTargetResponse:
        return await self._change(merging.bring_in_target, request)

    async def StageMerge(self, request: api.StageMergeRequest, context: Context) -> api.StageMergeResponse:
        return await self._change(merging.stage, request)

    async def BeginHook(self, request: api.BeginHookRequest, context: Context) -> api.BeginHookResponse:
        return api.BeginHookResponse(step=await self._change(hooks.begin, request, keep_staged=True))

    async def EndHook(self, request: api.EndHookRequest, context: Context) -> api.EndHookResponse:
        return await self._change(hooks.end, request, keep_staged=True)

    async def AmendMerge(self, request: api.AmendMergeRequest, context: Context) -> api.AmendMergeResponse:
        return api.AmendMergeResponse(staged=await self._change(merging.amend, request, keep_staged=True))

    async def LandMerge(self, request: api.LandMergeRequest, context: Context) -> api.LandMergeResponse:
        return await self._change(merging.land, request)

    async def RemovePlace(self, request: api.RemovePlaceRequest, context: Context) -> api.RemovePlaceResponse:
        return await self._change(removal.remove, request, must_exist=False)

    async def _change(
        self, change: Callable[[Worktree, R], T], request: R, *, must_exist: bool = True, keep_staged: bool = False
    ) -> T:
        """Run `change` under the repository's lock. First, a staged merge is undone unless `keep_staged` is set."""
        worktree = Worktree(request.workspace, request.place)

        def check_and_change() -> T:
            if must_exist:
                worktree.check_is_there()
                worktree.take_over_from_sandbox()
            if must_exist and not keep_staged:
                staging.unstage(worktree, after_a_crash=not isinstance(request, api.LandMergeRequest))
            return change(worktree, request)

        return await self.in_turn(worktree, check_and_change)

    async def in_turn(self, worktree: Worktree, work: Callable[[], T]) -> T:
        """In a thread, once no other work is being done on that repository."""
        lock = self._locks[worktree.place.repository]

        def locked() -> T:
            with lock, plain_errors(worktree.folder):
                return work()

        return await asyncio.to_thread(locked)
