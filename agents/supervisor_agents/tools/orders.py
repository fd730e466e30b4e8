"""Carries out the kernel's orders for tool calls. All attempts share one stream, and each one's calls are kept apart.

An attempt's orders are `open`, any number of `plan`, `judge` and `perform`, and then `close`. A plan works out what a
write would do and changes nothing, so that the kernel can journal it and have it approved first. `judge` finds out
whether a command only reads. Only `perform` has an effect.

The reply to `close` comes only when every write and command of the attempt has ended and sent its receipt. If a call
meets a bug of ours it sends no receipt, and the kernel records its outcome as unknown.
"""

import asyncio
import logging
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from supervisor_agents.files.allowed import AllowedPaths, ToolError, repository_of
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.shell.analysis import analyse
from supervisor_agents.tools import arguments, moving, reading, stale_caches, writing
from supervisor_agents.tools.terminal import run_command
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Outbox, Tasks
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.system.environment import umask_of
from supervisor_proto.runtime.text import clip, one_line, storable
from supervisor_proto.v1.records_pb2 import Effect
from supervisor_proto.v1.tool_host_pb2 import (
    CommandQuestion,
    ToolOrder,
    ToolReply,
    ToolResult,
    UseToolsRequest,
    Workspace,
)

log = logging.getLogger(__name__)
T = TypeVar("T")

# An AGENTS.md applies to all folders below it, so it may be read even by an agent that is kept to its root.
_INSTRUCTIONS_ABOVE = re.compile(r"(\.\./)+AGENTS(\.override)?\.md")


async def serve_orders(
    requests: AsyncIterator[UseToolsRequest], outbox: Outbox[ToolReply], attempts: ServedAttempts
) -> None:
    tools_by_attempt: dict[str, _AttemptTools] = {}
    closing = Tasks(lambda error: log.error("an attempt's tools did not close", exc_info=error))

    async def close_when_done(attempt_id: str) -> None:
        with attempts.serving(attempt_id):
            await tools_by_attempt[attempt_id].until_closed()
        del tools_by_attempt[attempt_id]
        outbox.send(ToolReply(attempt_id=attempt_id, closed=True))

    try:
        async for request in requests:
            for order in request.orders:
                if order.HasField("open"):
                    tools_by_attempt[order.attempt_id] = _AttemptTools(order.open, outbox)
                    closing.start(close_when_done(order.attempt_id))
                elif tools := tools_by_attempt.get(order.attempt_id):
                    tools.take(order)
    finally:
        for tools in tools_by_attempt.values():
            tools.take(ToolOrder(close=True))
        await closing.wait()
        outbox.close()


class _AttemptTools:
    """One attempt's calls."""

    def __init__(self, workspace: Workspace, outbox: Outbox[ToolReply]) -> None:
        self._workspace, self._outbox = workspace, outbox
        self._launcher = Launcher(workspace)
        self._umask = umask_of(workspace.environment)
        self._writable = AllowedPaths(workspace.root, workspace.private_paths)
        top = repository_of(workspace.root, workspace.environment)
        self._repository = AllowedPaths(workspace.root, workspace.private_paths, top=top)
        self._readable = self._repository if workspace.reads_repository else self._writable
        self._until_turn_ends = ExitStack()
        # A pool for each attempt, or its searches could take every thread from other attempts and from Git work.
        self._readers = ThreadPoolExecutor(limits.READS_AT_ONCE, "read")
        self._until_turn_ends.callback(self._readers.shutdown, wait=False)
        self._calls = Tasks(self._on_fault)
        self._stop = asyncio.Event()

    def take(self, order: ToolOrder) -> None:
        if order.close:
            self._stop.set()
        elif not self._stop.is_set():
            self._calls.start(self._respond(order))

    async def until_closed(self) -> None:
        with self._until_turn_ends:
            await self._stop.wait()
            await self._calls.wait()
            await self._launcher.close_sandbox()
            await self._launcher.end_untagged()

    async def _respond(self, order: ToolOrder) -> None:
        verb = order.WhichOneof("order")
        effect = order.plan if verb == "plan" else order.perform
        tool = effect.tool or "command"
        with tracing.span(f"{verb} {tool}", {"gen_ai.tool.name": tool}, order.trace_context):
            try:
                if verb == "judge":
                    result = await self._analyse(order.judge)
                elif verb == "plan":
                    result = await self._plan(effect, order.summarize)
                else:
                    result = await self._perform(effect)
            except (ToolError, SupervisorError) as error:
                result = ToolResult(text=clip(storable(str(error)), limits.TOOL_OUTPUT_BYTES))
            except OSError as error:
                name = one_line(os.fsdecode(error.filename or tool), 300)
                result = ToolResult(text=f"{name.removeprefix(self._workspace.root + '/')}: {error.strerror}.")
        result.effect_id = effect.effect_id or order.judge.question_id
        self._outbox.send(ToolReply(attempt_id=order.attempt_id, result=result))

    async def _analyse(self, question: CommandQuestion) -> ToolResult:
        facts = await self._read_in_thread(analyse, question, self._repository, self._launcher)
        return ToolResult(ok=True, command=facts)

    async def _plan(self, effect: Effect, summarize: bool) -> ToolResult:
        change: writing.Change | moving.Removal
        match arguments.parse(effect.tool, effect.arguments):
            case arguments.WriteFile() | arguments.EditFile() as call:
                change = await asyncio.to_thread(writing.prepare, self._writable, call)
            case arguments.DeleteFile() | arguments.MoveFile() as call:
                change = await asyncio.to_thread(moving.prepare, self._writable, call)
            case arguments.Terminal() as call:
                return ToolResult(ok=True, text=call.command)
            case _:
                return ToolResult(ok=True, text=effect.arguments)
        summary = await asyncio.to_thread(change.summary) if summarize else ""
        return ToolResult(ok=True, text=summary, write=change.plan())

    async def _perform(self, effect: Effect) -> ToolResult:
        match arguments.parse(effect.tool, effect.arguments):
            case arguments.ReadFile() as call:
                within = self._repository if _INSTRUCTIONS_ABOVE.fullmatch(call.path) else self._readable
                path = within.resolve(call.path)
                # For a small file, a thread would cost several times the read.
                if os.lstat(path).st_size <= limits.TOOL_OUTPUT_BYTES:
                    return ToolResult(ok=True, text=reading.read_file(path, call))
                text = await self._read_in_thread(reading.read_file, path, call)
            case arguments.ListFiles() as call:
                text = await self._read_in_thread(reading.list_files, self._readable, call)
            case arguments.SearchFiles() as call:
                text = await self._read_in_thread(reading.search_files, self._readable, call)
            case arguments.WriteFile() | arguments.EditFile() as call:
                text = await asyncio.to_thread(writing.write, self._writable, call, effect, self._umask)
            case arguments.DeleteFile() | arguments.MoveFile() as call:
                text = await asyncio.to_thread(moving.perform, self._writable, call, effect, self._umask)
            case arguments.Terminal() as call:
                began = time.time()
                result = await run_command(self._launcher, call, effect.effect_id, self._stop, self._until_turn_ends)
                if isinstance(call, arguments.OwnCommand):
                    await stale_caches.wait_if_at_risk(str(self._repository.top), began)
                return result
        return ToolResult(ok=True, text=text)

    async def _read_in_thread(self, read: Callable[..., T], *given: object) -> T:
        """If the turn ends first, the read is abandoned. That is safe, since it changes nothing."""
        found = asyncio.get_running_loop().run_in_executor(self._readers, read, *given)
        stopped = asyncio.create_task(self._stop.wait())
        either: list[asyncio.Future[Any]] = [found, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if found.cancel():
            raise ToolError("It was stopped, because the turn ended.")
        return found.result()

    def _on_fault(self, error: BaseException) -> None:
        # With no receipt the kernel records the outcome as unknown, which after a bug of ours is the truth.
        log.error("a tool failed", exc_info=error)
        self._stop.set()
