"""The ToolHostService."""

import asyncio
import logging
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack

from supervisor_agents.tools import arguments, git, reading, writing
from supervisor_agents.tools.arguments import (
    EditFile,
    ListFiles,
    OwnCommand,
    ReadFile,
    SearchFiles,
    Terminal,
    WriteFile,
)
from supervisor_agents.tools.confinement import Confinement, ToolError
from supervisor_agents.tools.terminal import run_command
from supervisor_proto.runtime import tracing
from supervisor_proto.runtime.environment import umask_of
from supervisor_proto.runtime.errors import BadRoot
from supervisor_proto.runtime.service_process import ServedAttempts
from supervisor_proto.runtime.serving import Context
from supervisor_proto.runtime.tasks import Outbox, Tasks
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.v1 import tool_host_pb2 as api
from supervisor_proto.v1.records_pb2 import Effect
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceServicer

log = logging.getLogger(__name__)

# Caches such as Python's .pyc go by a file's size and its time in whole seconds. Were a file edited within the second
# in which a check read it, the next check could run the old code. So a check lasts until that second is over.
_NEXT_SECOND = 1.02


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
        if (first := await anext(requests, None)) is None:
            return
        stream = _ToolUse(first.workspace)
        # Not this call's own task: a write or a command must be seen to its end even if the kernel vanishes.
        self._streams.start(stream.serve(requests, self._attempts))
        try:
            async for response in stream.outbox:
                yield response
        finally:
            stream.stop.set()

    async def InspectWrite(self, request: api.InspectWriteRequest, context: Context) -> api.InspectWriteResponse:
        confinement = Confinement(request.workspace.root, request.workspace.private_paths)
        try:
            # A root that has gone, as an unmounted disk does, says nothing about the write.
            _checked_root(request.workspace.root)
            sha256 = await asyncio.to_thread(writing.inspect, confinement, request.effect_id, request.path)
        except (BadRoot, ToolError, OSError):
            return api.InspectWriteResponse()
        return api.InspectWriteResponse(sha256=sha256)

    async def CaptureBaseline(
        self, request: api.CaptureBaselineRequest, context: Context
    ) -> api.CaptureBaselineResponse:
        return api.CaptureBaselineResponse(baseline=await asyncio.to_thread(git.capture_baseline, request.workspace))

    async def CompareWithBaseline(
        self, request: api.CompareWithBaselineRequest, context: Context
    ) -> api.CompareWithBaselineResponse:
        evidence = await asyncio.to_thread(git.compare_with_baseline, request.workspace, request.baseline)
        return api.CompareWithBaselineResponse(evidence=evidence)


class _ToolUse:
    """One attempt's stream."""

    def __init__(self, workspace: api.Workspace) -> None:
        self._workspace = workspace
        self._confinement = Confinement(workspace.root, workspace.private_paths)
        self._until_turn_ends = ExitStack()
        self._calls = Tasks(self._on_fault)
        self.outbox: Outbox[api.UseToolsResponse] = Outbox()
        self.stop = asyncio.Event()

    async def serve(self, requests: AsyncIterator[api.UseToolsRequest], attempts: ServedAttempts) -> None:
        with attempts.serving(self._workspace.attempt_id), self._until_turn_ends:
            try:
                async for request in requests:
                    self._calls.start(self._respond(request))
            finally:
                self.stop.set()
                await self._calls.wait()
                self.outbox.close()

    async def _respond(self, request: api.UseToolsRequest) -> None:
        planning = request.HasField("plan")
        effect = request.plan if planning else request.perform
        with tracing.span(f"{'plan' if planning else 'perform'} {effect.tool}", {"gen_ai.tool.name": effect.tool}):
            try:
                response = await (self._plan(effect, request.summarize) if planning else self._perform(effect))
            except ToolError as error:
                response = api.UseToolsResponse(text=storable(str(error)))
            except OSError as error:
                name = one_line(os.fsdecode(error.filename or effect.tool), 300)
                response = api.UseToolsResponse(
                    text=f"{name.removeprefix(self._workspace.root + '/')}: {error.strerror}."
                )
        response.effect_id = effect.effect_id
        self.outbox.send(response)

    async def _plan(self, effect: Effect, summarize: bool) -> api.UseToolsResponse:
        call = arguments.parse(effect.tool, effect.arguments)
        if not isinstance(call, WriteFile | EditFile):
            return api.UseToolsResponse(ok=True, text=call.command if isinstance(call, Terminal) else effect.arguments)
        change = await asyncio.to_thread(writing.work_out, self._confinement, call)
        summary = await asyncio.to_thread(change.diff) if summarize else ""
        return api.UseToolsResponse(ok=True, text=summary, write=change.plan())

    async def _perform(self, effect: Effect) -> api.UseToolsResponse:
        match arguments.parse(effect.tool, effect.arguments):
            case ReadFile() as call:
                text = await asyncio.to_thread(reading.read_file, self._confinement, call)
            case ListFiles() as call:
                text = await asyncio.to_thread(reading.list_files, self._confinement, call)
            case SearchFiles() as call:
                text = await asyncio.to_thread(reading.search_files, self._confinement, call)
            case WriteFile() | EditFile() as call:
                umask = umask_of(self._workspace.environment)
                text = await asyncio.to_thread(writing.write, self._confinement, call, effect, umask)
            case OwnCommand() as call:
                next_second = math.floor(time.time()) + _NEXT_SECOND
                response = await run_command(self._workspace, call, effect.effect_id, self.stop, self._until_turn_ends)
                await asyncio.sleep(min(next_second - time.time(), _NEXT_SECOND))
                return response
            case Terminal() as call:
                return await run_command(self._workspace, call, effect.effect_id, self.stop, self._until_turn_ends)
        return api.UseToolsResponse(ok=True, text=text)

    def _on_fault(self, error: BaseException) -> None:
        # With no receipt the kernel records the outcome as unknown, which after a bug of ours is the truth.
        log.error("a tool failed", exc_info=error)
        self.outbox.close()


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
