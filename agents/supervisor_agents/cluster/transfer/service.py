"""The TransferService."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from supervisor_agents.cluster.transfer import packing, repositories, unpacking, visitors
from supervisor_agents.files.removing import remove_path
from supervisor_agents.git.runner import plain_errors
from supervisor_agents.worktrees.service import Worktrees
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1.nodes_pb2_grpc import TransferServiceServicer


class Transfers(TransferServiceServicer):
    def __init__(self, worktrees: Worktrees) -> None:
        self._in_turn = worktrees.in_turn

    async def ListHeld(self, request: api.ListHeldRequest, context: Context) -> api.ListHeldResponse:
        worktree = _worktree_of(request.side)
        held = repositories.held_in_mirror if request.side.is_node else repositories.held_at_home
        with plain_errors(worktree.folder):
            return await asyncio.to_thread(held, worktree)

    async def Pack(self, request: api.PackRequest, context: Context) -> AsyncIterator[api.PackResponse]:
        worktree = _worktree_of(request.side)
        with _parcel_file(worktree) as path:
            # It changes nothing that worktrees share, and can take long, so it does not wait its turn.
            await asyncio.to_thread(packing.pack, worktree, request, path)
            with path.open("rb") as file:
                while piece := file.read(limits.BATCH_BYTES):
                    yield api.PackResponse(piece=piece)

    async def Unpack(
        self, requests: AsyncIterator[api.UnpackRequest], context: Context
    ) -> AsyncIterator[api.UnpackResponse]:
        first = await anext(aiter(requests))
        worktree = _worktree_of(first.side)
        with _parcel_file(worktree) as path:
            is_whole = False
            with path.open("wb") as file:
                async for request in requests:
                    file.write(request.piece)
                    is_whole = request.is_whole
            if is_whole:
                yield await self._in_turn(worktree, lambda: unpacking.unpack(worktree, first, path))

    async def ListVisitors(self, request: api.ListVisitorsRequest, context: Context) -> api.ListVisitorsResponse:
        return api.ListVisitorsResponse(places=await asyncio.to_thread(visitors.in_mirrors, Path(request.mirrors)))

    async def RemoveVisitor(self, request: api.RemoveVisitorRequest, context: Context) -> api.RemoveVisitorResponse:
        worktree = _worktree_of(request.side)
        await self._in_turn(worktree, lambda: visitors.remove(worktree))
        return api.RemoveVisitorResponse()


def _worktree_of(side: api.Side) -> Worktree:
    return Worktree(side.workspace, side.place)


@contextmanager
def _parcel_file(worktree: Worktree) -> Iterator[Path]:
    """In the job's scratch folder, so that one which a crash leaves goes with the job."""
    with plain_errors(worktree.scratch):
        worktree.scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="parcel-", dir=worktree.scratch))
        try:
            yield folder / "parcel"
        finally:
            remove_path(folder)
