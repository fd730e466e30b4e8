"""OpenCode, over ACP."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2

from supervisor_agents.engines import acp, faults
from supervisor_agents.engines.acp_agent import AcpAgent
from supervisor_agents.engines.agent_process import AgentProcess
from supervisor_agents.engines.faults import Fault, fault_in
from supervisor_agents.engines.opencode.server import Server, events_in
from supervisor_agents.engines.retries import Retries
from supervisor_agents.engines.turn import Turn, TurnFailed
from supervisor_agents.frames import count_at, dig, parse_frame, text_at
from supervisor_agents.harnesses.opencode import usage_of
from supervisor_proto.runtime.observer_settings import observer_settings
from supervisor_proto.runtime.tasks import Tasks
from supervisor_proto.v1.common_pb2 import FailureKind, Usage

# The event that explains an error travels apart from the ACP reply that reports it.
_LATE_EVENT_S = 1.0


async def run(turn: Turn) -> None:
    await acp.converse(turn, _OpenCode(turn))


class _OpenCode(AcpAgent):
    arguments = ("acp",)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._server = Server()
        self._retries = Retries(turn, "OpenCode")
        self._error: asyncio.Future[Any] = asyncio.Future()

    def variables(self) -> dict[str, str]:
        return _configure_opencode(self.turn.variables) | self._server.variables()

    @asynccontextmanager
    async def watching(self, process: AgentProcess, session_id: str) -> AsyncIterator[None]:
        following = Tasks(self._note_unwatched)
        async with AsyncExitStack() as stack:
            try:
                http = await stack.enter_async_context(self._server.connected(process, self.turn.manifest.root))
                events = await stack.enter_async_context(http.stream("GET", "/event"))
                following.start(self._follow(events.raise_for_status(), session_id))
                stack.push_async_callback(following.cancel)
            except (ConnectionError, httpx2.HTTPError) as error:
                self._note_unwatched(error)
            yield

    def usage_so_far(self, session_id: str) -> Usage | None:
        """Over ACP it reports only a turn's last model call."""
        return usage_of(os.fsdecode(observer_settings(self.turn.variables).opencode_database), session_id)

    async def fault(self, said: str, code: int) -> Fault:
        await asyncio.wait([self._error], timeout=_LATE_EVENT_S)
        error = self._error.result() if self._error.done() else None
        if status := count_at(error, "statusCode"):
            body = parse_frame(text_at(error, "responseBody").encode()) or text_at(error, "message")
            return fault_in(body, status, {"retry-after": text_at(error, "responseHeaders", "retry-after")})
        return _fault_from_words(text_at(error, "message") or said, faults.UNKNOWN)

    async def _follow(self, events: httpx2.Response, session_id: str) -> None:
        async for event in events_in(events):
            about = event.get("properties")
            if text_at(about, "sessionID") != session_id:
                continue
            if event.get("type") == "session.error":
                # It goes on after some errors, such as a full context. The last is the one that ended the turn.
                self._error = asyncio.Future() if self._error.done() else self._error
                self._error.set_result(dig(about, "error", "data"))
            elif event.get("type") == "session.status" and text_at(about, "status", "type") == "retry":
                self._take_retry(dig(about, "status"))

    def _take_retry(self, retry: Any) -> None:
        # It retries only what it expects to pass.
        fault = _fault_from_words(text_at(retry, "message"), faults.OUTAGE)
        wait_s = max(0, count_at(retry, "next") / 1000 - time.time())
        self._retries.note(fault, count_at(retry, "attempt"), wait_s)

    def _note_unwatched(self, error: BaseException) -> None:
        self.turn.diagnostic(f"OpenCode's events cannot be followed, so its retries go unseen: {error!r}")


def _fault_from_words(said: str, presumed: FailureKind.ValueType) -> Fault:
    """An error from inside a stream comes as the provider's JSON."""
    if error := parse_frame(said.encode()):
        return fault_in(error, presumed=faults.OUTAGE)
    return Fault(said, presumed=presumed)


def _configure_opencode(variables: dict[str, str]) -> dict[str, str]:
    config = parse_frame((variables.get("OPENCODE_CONFIG_CONTENT") or "{}").encode(errors="replace"))
    if config is None:
        raise TurnFailed(
            "OPENCODE_CONFIG_CONTENT is not a plain JSON object, so our permissions cannot be added to it."
        )
    # The last rule that fits decides. The wildcard covers edits, the shell, the web and every MCP tool. A subagent's
    # requests never reach an ACP client, and would hang the turn.
    rules: dict[str, Any] = {"*": "ask"} | dict.fromkeys(["glob", "grep", "list", "todowrite", "skill"], "allow")
    rules |= {"read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"}, "edit": "ask", "bash": "ask"}
    rules |= {"task": "deny", "question": "deny"}
    # An agent's own rules beat the general ones, and the user's files may give any agent some. So we run our own.
    ours = {"mode": "primary", "description": "Runs under Agent Supervisor.", "permission": rules}
    config["agent"] = (dig(config, "agent") or {}) | {"supervised": ours, "title": {"disable": True}}
    config["default_agent"] = "supervised"
    config["experimental"] = (dig(config, "experimental") or {}) | {"continue_loop_on_deny": True}
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        # A repository's opencode.json could otherwise grant itself everything.
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    }
