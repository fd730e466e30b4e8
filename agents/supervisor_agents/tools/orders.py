"""Carries out the kernel's orders for tool calls, keeping each attempt's apart."""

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
from supervisor_agents.tools.arguments import (
    DeleteFile,
    EditFile,
    ListFiles,
    MoveFile,
    OwnCommand,
    ReadFile,
    SearchFiles,
    Terminal,
    WriteFile,
)
from supervisor_agents.tools.terminal import run_command
from supervisor_proto.runtime import limits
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

# These are meant for an agent at work anywhere below them, even one that may read nothing else outside its root.
_INSTRUCTIONS_ABOVE = re.compile(r"(\.\./)+AGENTS(\.override)?\.md")


async def serve_orders(
    requests: AsyncIterator[UseToolsRequest], outbox: Outbox[ToolReply], attempts: ServedAttempts
) -> None:
    uses: dict[str, _ToolUse] = {}
    lives = Tasks(lambda error: log.error("an attempt's tools did not close", exc_info=error))

    async def live(attempt_id: str) -> None:
        with attempts.serving(attempt_id):
            await uses[attempt_id].until_closed()
        del uses[attempt_id]
        outbox.send(ToolReply(attempt_id=attempt_id, closed=True))

    try:
        async for request in requests:
            for order in request.orders:
                if order.HasField("open"):
                    uses[order.attempt_id] = _ToolUse(order.open, outbox)
                    lives.start(live(order.attempt_id))
                elif use := uses.get(order.attempt_id):
                    use.take(order)
    finally:
        for use in uses.values():
            use.take(ToolOrder(close=True))
        await lives.wait()
        outbox.close()


class _ToolUse:
    """One attempt's calls."""

    def __init__(self, workspace: Workspace, outbox: Outbox[ToolReply]) -> None:
        self._workspace, self._outbox = workspace, outbox
        self._launcher = Launcher(workspace)
        self._writable = AllowedPaths(workspace.root, workspace.private_paths)
        top = repository_of(workspace.root, workspace.environment)
        self._repository = AllowedPaths(workspace.root, workspace.private_paths, top=top)
        self._readable = self._repository if workspace.reads_repository else self._writable
        self._until_turn_ends = ExitStack()
        # Its own, or its searches could take every thread from other attempts' calls, stops and Git work.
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

    async def _respond(self, order: ToolOrder) -> None:
        verb = order.WhichOneof("order")
        effect = order.plan if verb == "plan" else order.perform
        tool = effect.tool or "command"
        with tracing.span(f"{verb} {tool}", {"gen_ai.tool.name": tool}, order.trace_context):
            try:
                if verb == "judge":
                    result = await self._judge(order.judge)
                elif verb == "plan":
                    result = await self._plan(effect, order.summarize)
                else:
                    result = await self._perform(effect)
            except ToolError as error:
                result = ToolResult(text=clip(storable(str(error)), limits.TOOL_OUTPUT_BYTES))
            except OSError as error:
                name = one_line(os.fsdecode(error.filename or tool), 300)
                result = ToolResult(text=f"{name.removeprefix(self._workspace.root + '/')}: {error.strerror}.")
        result.effect_id = effect.effect_id or order.judge.question_id
        self._outbox.send(ToolReply(attempt_id=order.attempt_id, result=result))

    async def _judge(self, question: CommandQuestion) -> ToolResult:
        facts = await self._read(analyse, question, self._repository, self._launcher)
        return ToolResult(ok=True, command=facts)

    async def _plan(self, effect: Effect, summarize: bool) -> ToolResult:
        change: writing.Change | moving.Removal
        match arguments.parse(effect.tool, effect.arguments):
            case WriteFile() | EditFile() as call:
                change = await asyncio.to_thread(writing.work_out, self._writable, call)
            case DeleteFile() | MoveFile() as call:
                change = await asyncio.to_thread(moving.work_out, self._writable, call)
            case call:
                return ToolResult(ok=True, text=call.command if isinstance(call, Terminal) else effect.arguments)
        summary = await asyncio.to_thread(change.summary) if summarize else ""
        return ToolResult(ok=True, text=summary, write=change.plan())

    async def _perform(self, effect: Effect) -> ToolResult:
        match arguments.parse(effect.tool, effect.arguments):
            case ReadFile() as call:
                within = self._repository if _INSTRUCTIONS_ABOVE.fullmatch(call.path) else self._readable
                path = within.resolve(call.path)
                # Handing it to a thread would cost several times the read.
                is_quick = os.lstat(path).st_size <= limits.TOOL_OUTPUT_BYTES
                text = reading.read_file(path, call) if is_quick else await self._read(reading.read_file, path, call)
            case ListFiles() as call:
                text = await self._read(reading.list_files, self._readable, call)
            case SearchFiles() as call:
                text = await self._read(reading.search_files, self._readable, call)
            case WriteFile() | EditFile() as call:
                umask = umask_of(self._workspace.environment)
                text = await asyncio.to_thread(writing.write, self._writable, call, effect, umask)
            case DeleteFile() | MoveFile() as call:
                umask = umask_of(self._workspace.environment)
                text = await asyncio.to_thread(moving.carry_out, self._writable, call, effect, umask)
            case Terminal() as call:
                began = time.time()
                result = await run_command(self._launcher, call, effect.effect_id, self._stop, self._until_turn_ends)
                if isinstance(call, OwnCommand):
                    await stale_caches.wait_if_at_risk(str(self._repository.top), began)
                return result
        return ToolResult(ok=True, text=text)

    async def _read(self, read: Callable[..., T], *given: object) -> T:
        """A read changes nothing, so the end of the turn does not wait for it."""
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
