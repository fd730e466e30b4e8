"""The ToolHostService."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from pathlib import Path

from supervisor_agents.files.allowed import AllowedPaths, ToolError
from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import evidence
from supervisor_agents.git.runner import plain_errors
from supervisor_agents.launch.launcher import check_that_it_starts
from supervisor_agents.sandbox import closing
from supervisor_agents.tools import arguments, writing
from supervisor_agents.tools.orders import serve_orders
from supervisor_proto.runtime.errors import BadRoot
from supervisor_proto.runtime.rpc.tasks import Outbox, Tasks
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.v1 import tool_host_pb2 as api
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceServicer

log = logging.getLogger(__name__)


class ToolHost(ToolHostServiceServicer):
    def __init__(self, attempts: ServedAttempts) -> None:
        self._attempts = attempts
        self._tools = arguments.specs()
        self._streams = Tasks(lambda error: log.error("a tool stream failed", exc_info=error))

    async def DescribeWorkspace(
        self, request: api.DescribeWorkspaceRequest, context: Context
    ) -> api.DescribeWorkspaceResponse:
        return api.DescribeWorkspaceResponse(root=_checked_root(request.root), tools=self._tools)

    async def UseTools(
        self, requests: AsyncIterator[api.UseToolsRequest], context: Context
    ) -> AsyncIterator[api.UseToolsResponse]:
        outbox: Outbox[api.ToolReply] = Outbox()
        # Not this call's own task: a write or a command must be seen to its end even if the kernel vanishes.
        self._streams.start(serve_orders(requests, outbox, self._attempts))
        async for replies in outbox.batches():
            yield api.UseToolsResponse(replies=replies)

    async def InspectWrite(self, request: api.InspectWriteRequest, context: Context) -> api.InspectWriteResponse:
        allowed = AllowedPaths(request.workspace.root, request.workspace.private_paths)
        try:
            # A root that has gone, as an unmounted disk does, says nothing about the write.
            _checked_root(request.workspace.root)
            sha256 = await asyncio.to_thread(
                writing.inspect, allowed, request.effect_id, request.path, request.destination
            )
        except (BadRoot, ToolError, OSError):
            return api.InspectWriteResponse()
        return api.InspectWriteResponse(sha256=sha256)

    async def CaptureBaseline(
        self, request: api.CaptureBaselineRequest, context: Context
    ) -> api.CaptureBaselineResponse:
        return api.CaptureBaselineResponse(
            baseline=await asyncio.to_thread(evidence.capture_baseline, request.workspace)
        )

    async def CompareWithBaseline(
        self, request: api.CompareWithBaselineRequest, context: Context
    ) -> api.CompareWithBaselineResponse:
        found = await asyncio.to_thread(evidence.compare_with_baseline, request.workspace, request.baseline)
        return api.CompareWithBaselineResponse(evidence=found)

    async def CheckSandbox(self, request: api.CheckSandboxRequest, context: Context) -> api.CheckSandboxResponse:
        await check_that_it_starts(request.workspace)
        return api.CheckSandboxResponse()

    async def CloseSandbox(self, request: api.CloseSandboxRequest, context: Context) -> api.CloseSandboxResponse:
        with plain_errors(request.workspace.root):
            return await asyncio.to_thread(closing.close, request.workspace)

    async def RemoveSandbox(self, request: api.RemoveSandboxRequest, context: Context) -> api.RemoveSandboxResponse:
        with plain_errors(request.folder):
            await asyncio.to_thread(remove_path, Path(request.folder))
        return api.RemoveSandboxResponse()


def _checked_root(given: str) -> str:
    if not given:
        raise BadRoot("There is no root: the current folder may be gone. Choose one with --root.", field="root")
    if not os.path.isabs(given) or "\0" in given:
        raise BadRoot(f"The root must be an absolute path, not {one_line(given)!r}.", field="root")
    root = os.path.realpath(given)
    if not os.path.exists(root):
        fault = "does not exist"
    elif not os.path.isdir(root):
        fault = "is not a directory"
    elif not os.access(root, os.R_OK | os.X_OK):
        fault = "cannot be read"
    elif storable(root) != root:
        fault = "has a name that is not UTF-8"
    else:
        return root
    raise BadRoot(f"The root {given} {fault}. Choose another with --root.", field="root")
