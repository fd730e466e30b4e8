"""The WorktreeService."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol, TypeVar

from supervisor_agents.tools.worktrees import merging, places
from supervisor_agents.tools.worktrees.work import Work
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.job_status import describe_lost_worktree
from supervisor_proto.runtime.serving import Context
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
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    async def LocatePlace(self, request: api.LocatePlaceRequest, context: Context) -> api.LocatePlaceResponse:
        return await asyncio.to_thread(places.locate, request)

    async def PreparePlace(self, request: api.PreparePlaceRequest, context: Context) -> api.PreparePlaceResponse:
        return await self._change(places.prepare, request)

    async def CommitWork(self, request: api.CommitWorkRequest, context: Context) -> api.CommitWorkResponse:
        return await self._change(_commit, request)

    async def DiffWork(self, request: api.DiffWorkRequest, context: Context) -> api.DiffWorkResponse:
        patch = await asyncio.to_thread(
            Work(request.workspace, request.place).patch, request.tree, as_recorded=request.as_recorded
        )
        return api.DiffWorkResponse(patch=patch)

    async def BringInTarget(self, request: api.BringInTargetRequest, context: Context) -> api.BringInTargetResponse:
        return await self._change(merging.bring_in_target, request)

    async def StageMerge(self, request: api.StageMergeRequest, context: Context) -> api.StageMergeResponse:
        return await self._change(merging.stage, request)

    async def LandMerge(self, request: api.LandMergeRequest, context: Context) -> api.LandMergeResponse:
        return await self._change(merging.land, request)

    async def RemovePlace(self, request: api.RemovePlaceRequest, context: Context) -> api.RemovePlaceResponse:
        return await self._change(places.remove, request)

    async def _change(self, change: Callable[[R], T], request: R) -> T:
        turn = self._turns[request.place.repository]

        def in_turn() -> T:
            with turn:
                try:
                    if (work := Work(request.workspace, request.place)).git.folder.exists():
                        merging.unstage(work)
                    elif request.place.branch and change not in (places.prepare, places.remove):
                        raise WrongStatus(describe_lost_worktree(request.place))
                    return change(request)
                except OSError as error:
                    raise WrongStatus(f"Cannot use {error.filename}: {error.strerror}.") from None

        return await asyncio.to_thread(in_turn)


def _commit(request: api.CommitWorkRequest) -> api.CommitWorkResponse:
    if not request.place.repository:
        return api.CommitWorkResponse()
    work = Work(request.workspace, request.place)
    tree = work.tree_now(after_own_command=request.after_own_command)
    changes = work.summary(tree, work.strays(after_own_command=request.after_own_command), request.protect)
    changes.unresolved.extend(work.unresolved())
    # Conflict markers stay out of the branch's history.
    if request.place.branch and not changes.unresolved:
        changes.commit = work.commit(changes.tree, request.message)
    return api.CommitWorkResponse(changes=changes)
