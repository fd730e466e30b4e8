"""OpenCode, over ACP and over the HTTP API that it opens beside that.

ACP alone is not enough. Over it, OpenCode cannot be made to ask before every tool, and says nothing of its retries, its
questions or the status of a model's error. So before the prompt its session is given our rules over HTTP (rules.py),
and during the prompt its HTTP events are followed. If the rules cannot be set, the turn does not start.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.acp import client
from supervisor_agents.drivers.acp.agent import AcpAgent, kind_of, paths_in
from supervisor_agents.drivers.agent_process import AgentProcess
from supervisor_agents.drivers.context import UNKNOWN_DIRECTORY
from supervisor_agents.drivers.faults import Fault, fault_in
from supervisor_agents.drivers.retries import Retries
from supervisor_agents.drivers.slash_commands import invocation_in
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, count_at, dig, frames_at, parse_frame, table_at, text_at
from supervisor_agents.network.events import event_data
from supervisor_agents.vendors.opencode import commands, rules, settings
from supervisor_agents.vendors.opencode.harness import database_path, usage_of
from supervisor_agents.vendors.opencode.server import Server, json_in
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import (
    AUTHORITY_FULL,
    TOOL_KIND_COMMAND,
    TOOL_KIND_READ,
    TOOL_KIND_UNSPECIFIED,
    TOOL_KIND_WRITE,
    FailureKind,
    Usage,
)
from supervisor_proto.v1.engine_pb2 import PermissionRequest

# The details of an error or a permission request come in a message of their own, which may be this much later.
_LATE_EVENT_S = 2.0


async def run(turn: Turn) -> None:
    await client.converse(turn, _OpenCode(turn))


class _OpenCode(AcpAgent):
    arguments = ("acp",)
    # It makes each edit itself, and sends a copy for an editor to show. If that is refused it logs a stack trace.
    ignored_requests = ("fs/write_text_file",)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._server = Server()
        self._retries = Retries(turn, "OpenCode")
        self._error: asyncio.Future[Any] = asyncio.Future()
        self._request: str | None = None
        # A subagent's requests are all allowed, so it may have them only where that is what we would answer.
        is_unasked = turn.manifest.authority == AUTHORITY_FULL and not turn.start.worker.permissions
        self._has_subagents = turn.context.is_confined and is_unasked
        self._started: defaultdict[str, asyncio.Future[Frame]] = defaultdict(asyncio.Future)

    def variables(self) -> dict[str, str]:
        given = parse_frame((self.turn.variables.get("OPENCODE_CONFIG_CONTENT") or "{}").encode(errors="replace"))
        if given is None:
            raise TurnFailed("OPENCODE_CONFIG_CONTENT is not a plain JSON object, so our settings cannot be added.")
        return self._server.variables() | {
            "OPENCODE_CONFIG_CONTENT": settings.for_turn(self.turn.context, given),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_ENABLE_QUESTION_TOOL": "1",
        }

    @asynccontextmanager
    async def around_prompt(self, process: AgentProcess, session_id: str) -> AsyncIterator[None]:
        following = Tasks(lambda error: self.turn.diagnostic(f"OpenCode's events were lost: {error!r}"))
        async with AsyncExitStack() as stack:
            try:
                http = await stack.enter_async_context(self._server.connected(process, self.turn.manifest.root))
                await self._set_rules(http, session_id)
                await self._expand_command(http)
                events = (await stack.enter_async_context(http.stream("GET", "/event"))).raise_for_status()
            except (ConnectionError, httpx2.HTTPError, ValueError) as error:
                cause = one_line(str(error) or type(error).__name__, 300)
                raise TurnFailed(f"OpenCode cannot be made to ask, since its HTTP API failed: {cause}.") from None
            following.start(self._follow(http, events, session_id))
            stack.push_async_callback(following.cancel)
            yield

    def request(self) -> str | None:
        return self._request

    def note_tool_call(self, update: Frame) -> None:
        if text_at(update, "status") == "in_progress" and dig(update, "rawInput"):
            started = self._started[text_at(update, "toolCallId")]
            if not started.done():
                started.set_result(update)

    async def permission_request(self, call: Frame) -> PermissionRequest:
        """Its request leaves out a command's folder and the path of a read. The update at the call's start has them."""
        call, started = dict(call), self._started[call["toolCallId"]]
        if kind_of(call) in (TOOL_KIND_COMMAND, TOOL_KIND_READ):
            await asyncio.wait([started], timeout=_LATE_EVENT_S)
            update = started.result() if started.done() else {"rawInput": {"workdir": UNKNOWN_DIRECTORY}}
            call["rawInput"] = table_at(update, "rawInput") | table_at(call, "rawInput")
            call["locations"] = call.get("locations") or update.get("locations")
        request = await super().permission_request(call)
        is_program = any(settings.could_run_a_program(self.turn.context, path) for path in paths_in(call))
        if request.kind == TOOL_KIND_WRITE and is_program:
            request.kind = TOOL_KIND_UNSPECIFIED
        return request

    def usage_so_far(self, session_id: str) -> Usage | None:
        """Over ACP it reports only a turn's last model call."""
        database = Path(database_path(observer_settings(self.turn.variables)))
        return usage_of(str(self.turn.launcher.outside(database)), session_id)

    async def fault(self, said: str, code: int) -> Fault:
        await asyncio.wait([self._error], timeout=_LATE_EVENT_S)
        error = self._error.result() if self._error.done() else None
        if status := count_at(error, "statusCode"):
            body = parse_frame(text_at(error, "responseBody").encode()) or text_at(error, "message")
            return fault_in(body, status, {"retry-after": text_at(error, "responseHeaders", "retry-after")})
        return _fault_from_words(text_at(error, "message") or said, faults.UNKNOWN)

    async def _set_rules(self, http: httpx2.AsyncClient, session_id: str) -> None:
        """A session's rules beat all others, so the user's own agent can be kept, with its model, effort and prompt."""
        context = self.turn.context
        name = text_at(json_in(await http.get(f"/session/{session_id}")), "agent") or "build"
        agents = [agent for agent in frames_at(json_in(await http.get("/agent"))) if agent.get("name") == name]
        of_agent = [rules.rule_from(rule) for agent in agents for rule in frames_at(agent, "permission")]
        of_repository = [
            [rule for config in settings.configs_in(folders) for rule in rules.rules_in(config, name)]
            for folders in (context.folders, context.checkout_folders)
        ]
        wanted = [
            rule._asdict() for rule in rules.for_session(of_agent, of_repository, has_subagents=self._has_subagents)
        ]
        session = json_in(await http.patch(f"/session/{session_id}", json={"permission": wanted}))
        if dig(session, "permission") != wanted:
            raise TurnFailed("This version of OpenCode takes no permission rules for a session. Update it.")

    async def _expand_command(self, http: httpx2.AsyncClient) -> None:
        if invocation := invocation_in(self.turn):
            known = frames_at(json_in(await http.get("/command")))
            if template := commands.template_of(invocation.name, self.turn.context, known):
                self._request = commands.expanded(template, invocation)

    async def _follow(self, http: httpx2.AsyncClient, events: httpx2.Response, session_id: str) -> None:
        async for data in event_data(events.aiter_bytes()):
            event = parse_frame(data) or {}
            about = event.get("properties")
            if text_at(about, "sessionID") != session_id:
                await self._answer_subagent(http, event)
                continue
            if event.get("type") == "session.error":
                # It goes on after some errors, such as a full context. The last is the one that ended the turn.
                self._error = asyncio.Future() if self._error.done() else self._error
                self._error.set_result(dig(about, "error", "data"))
            elif event.get("type") == "session.status" and text_at(about, "status", "type") == "retry":
                self._take_retry(dig(about, "status"))
            elif event.get("type") == "question.asked":
                self.turn.record_questions(frames_at(about, "questions"))
                await http.post(f"/session/{session_id}/abort")

    async def _answer_subagent(self, http: httpx2.AsyncClient, event: Frame) -> None:
        request = quote(text_at(event, "properties", "id"), safe="")
        if self._has_subagents and event.get("type") == "permission.asked":
            await http.post(f"/permission/{request}/reply", json={"reply": "once"})
        elif self._has_subagents and event.get("type") == "question.asked":
            await http.post(f"/question/{request}/reject")

    def _take_retry(self, retry: Any) -> None:
        # It retries only faults that it expects to be temporary.
        fault = _fault_from_words(text_at(retry, "message"), faults.OUTAGE)
        wait_s = max(0, count_at(retry, "next") / 1000 - time.time())
        self._retries.note(fault, count_at(retry, "attempt"), wait_s)


def _fault_from_words(said: str, presumed: FailureKind.ValueType) -> Fault:
    """An error from inside a stream comes as the provider's JSON."""
    if error := parse_frame(said.encode()):
        return fault_in(error, presumed=faults.OUTAGE)
    return Fault(said, presumed=presumed)
