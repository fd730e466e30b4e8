"""Any agent that speaks the Agent Client Protocol. Each turn gets a fresh session, told only committed history."""

import asyncio
from collections.abc import Callable
from typing import Any

from acp import AGENT_METHODS, CLIENT_METHODS, PROTOCOL_VERSION, RequestError

from supervisor_agents.drivers.acp.agent import AcpAgent, kind_of
from supervisor_agents.drivers.agent_process import AgentProcess, agent_process
from supervisor_agents.drivers.compaction.compactor import Compactor
from supervisor_agents.drivers.faults import AUTHENTICATION, Fault
from supervisor_agents.drivers.handover import prompt_text
from supervisor_agents.drivers.json_rpc import Peer, describe_error
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, count_at, dig, frames_at, microusd_at, table_at, text_at, to_text
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.usage import add_usage, usage_beyond
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.common_pb2 import AgentIdentity, Claim, FailureKind, Usage

# The share of its model's context that an agent needs for its own instructions, and to work in.
_AGENTS_SHARE = 0.4
_AUTH_REQUIRED = RequestError.auth_required().code
_CANCEL_GRACE_S = 1.0
_ERROR_OPENING = "The agent reported an error"
_FAILURE_BY_STOP_REASON = {
    "max_tokens": ("The reply was truncated at the model's output limit.", FailureKind.FAILURE_KIND_TRUNCATED),
    "max_turn_requests": ("The agent reached its own limit of model calls.", FailureKind.FAILURE_KIND_LIMIT_EXCEEDED),
    "refusal": ("The agent refused to go on.", FailureKind.FAILURE_KIND_UNSPECIFIED),
    "cancelled": ("The agent cancelled the turn itself.", FailureKind.FAILURE_KIND_UNSPECIFIED),
}


async def run(turn: Turn) -> None:
    """For an agent that is given by its path, and has no preset."""
    await converse(turn, AcpAgent(turn))


async def converse(turn: Turn, agent: AcpAgent) -> None:
    """Start the agent, open a session, and play one prompt."""
    model = turn.manifest.engine.model
    model_args = [agent.model_flag, model] if model and agent.model_flag else []
    client = _Client(turn, agent)
    # In a thread, since it may search the repository.
    variables = await asyncio.to_thread(agent.variables)
    with tracing.span("acp session"):
        async with (
            agent_process(turn, [*agent.arguments, *model_args, *turn.start.worker.args], variables) as process,
            Peer(process, client.on_notification, client.on_request) as peer,
        ):
            await client.converse(process, peer, "" if model_args else model)


class _Client:
    def __init__(self, turn: Turn, agent: AcpAgent) -> None:
        self._turn, self._agent = turn, agent
        self._session_id = ""
        self._message_id = ""
        # All that is known of each call, by its id. An update gives only the fields that have changed.
        self._tool_calls: dict[str, Frame] = {}
        self._has_usage = False
        self._reported = Usage()
        # The session that the attempt is on record with, until it has had its one prompt.
        self._unused_session_id = ""
        self._has_begun_work = False
        # What the agent is saying, while that is a summary for us and no part of the conversation.
        self._summary: list[str] | None = None

    async def converse(self, process: AgentProcess, peer: Peer, model: str) -> None:
        greeting: Any = None
        try:
            greeting = await peer.request(
                AGENT_METHODS["initialize"],
                {
                    "protocolVersion": PROTOCOL_VERSION,
                    "clientInfo": {"name": "agent-supervisor", "version": __version__},
                    "clientCapabilities": {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
                },
            )
            if (version := dig(greeting, "protocolVersion")) != PROTOCOL_VERSION:
                message = f"The agent speaks ACP version {one_line(str(version))}, and we speak {PROTOCOL_VERSION}."
                raise TurnFailed(message, FailureKind.FAILURE_KIND_PROTOCOL)
            self._unused_session_id = self._session_id = await self._new_session(peer, model)
            name, version = text_at(greeting, "agentInfo", "name"), text_at(greeting, "agentInfo", "version")
            identity = AgentIdentity(
                name=one_line(name), version=one_line(version), external_session_id=self._session_id
            )
            await self._turn.identify(identity)
            await self._play_turn(process, peer, model)
        except RequestError as error:
            if error.code == _AUTH_REQUIRED:
                raise _login_failure(error, greeting) from None
            # No model was called, so a "server error" is the agent's own, and no outage.
            failure = Fault(describe_error(error)).failure(_ERROR_OPENING)
            raise (failure if failure.kind == AUTHENTICATION else TurnFailed(str(failure))) from None

    async def _play_turn(self, process: AgentProcess, peer: Peer, model: str) -> None:
        turn = self._turn

        async def ask_for_summary(instructions: str, text: str, most_tokens: int) -> str:
            pieces: list[str] = []
            self._summary = pieces
            try:
                await self._prompt_afresh(process, peer, model, lambda: f"{instructions}\n\n{text}")
            finally:
                self._summary = None
            return "".join(pieces)

        def request_text() -> str:
            instructions = turn.manifest.system_prompt
            return prompt_text(turn, resumed=False, instructions=instructions, request=self._agent.request())

        async def send_request() -> None:
            # An agent may report a refusal as words of its own.
            turn.take_message()
            await self._prompt_afresh(process, peer, model, request_text)

        context_tokens = turn.start.options.context_tokens or limits.AGENT_CONTEXT_TOKENS
        compactor = Compactor(turn, ask_for_summary, context_tokens=context_tokens, overhead_share=_AGENTS_SHARE)
        if turn.start.only_compacts:
            await compactor.compact_by_hand()
        else:
            await compactor.fitted(send_request, may_send_again=lambda: not self._has_begun_work)

    async def _new_session(self, peer: Peer, model: str) -> str:
        session = await peer.request(AGENT_METHODS["session_new"], {"cwd": self._turn.manifest.root, "mcpServers": []})
        if model:
            await _choose_model(peer, session, model)
        return text_at(session, "sessionId")

    async def _prompt_afresh(self, process: AgentProcess, peer: Peer, model: str, text: Callable[[], str]) -> None:
        """`text` is called last, since an agent expands a slash command as it gets ready for the prompt."""
        if self._unused_session_id and self._summary is None:
            self._session_id, self._unused_session_id = self._unused_session_id, ""
        else:
            self._session_id = await self._new_session(peer, model)
        self._has_usage, self._reported = False, Usage()
        try:
            async with self._agent.around_prompt(process, self._session_id):
                result = await self._prompt(peer, text())
        finally:
            self._catch_up_on_usage()

        if not self._has_usage:
            self._add_usage(dig(result, "usage"))
        stop_reason = text_at(result, "stopReason")
        # We stop an agent that asks a question, so its stop reason then means nothing.
        if stop_reason != "end_turn" and not self._turn.questions:
            unknown = (f"The agent stopped for an unknown reason: {stop_reason!r}.", FailureKind.FAILURE_KIND_PROTOCOL)
            raise TurnFailed(*_FAILURE_BY_STOP_REASON.get(stop_reason, unknown))

    async def _prompt(self, peer: Peer, text: str) -> Any:
        params = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": text}]}
        prompting = asyncio.create_task(peer.request(AGENT_METHODS["session_prompt"], params))
        try:
            await asyncio.wait([prompting])
        except asyncio.CancelledError:
            # Give it a moment to stop. Its answer is ignored, since that does not reliably say that it was cancelled.
            await peer.notify(AGENT_METHODS["session_cancel"], {"sessionId": self._session_id})
            await asyncio.wait([prompting], timeout=_CANCEL_GRACE_S)
            prompting.cancel()
            await asyncio.gather(prompting, return_exceptions=True)
            raise
        try:
            return prompting.result()
        except RequestError as error:
            if error.code == _AUTH_REQUIRED:
                raise
            fault = await self._agent.fault(describe_error(error), error.code)
            raise fault.failure(_ERROR_OPENING) from None

    def on_notification(self, method: str, params: Any) -> None:
        if method != CLIENT_METHODS["session_update"] or not self._turn.is_identified:
            return
        update = dig(params, "update")
        match text_at(update, "sessionUpdate"):
            case "agent_message_chunk" if self._summary is not None:
                self._turn.note_progress()
                self._summary.append(text_at(update, "content", "text"))
                self._add_usage(dig(update, "_meta", "usage"))
            case "agent_message_chunk":
                if (message_id := text_at(update, "messageId")) != self._message_id:
                    self._turn.break_paragraph()
                    self._message_id = message_id
                self._turn.say(text_at(update, "content", "text"))
                self._add_usage(dig(update, "_meta", "usage"))
            case "agent_thought_chunk":
                self._turn.think(text_at(update, "content", "text"))
            case "tool_call" | "tool_call_update":
                self._catch_up_on_usage()
                self._agent.note_tool_call(update)
                self._claim(update)
            case "usage_update" if text_at(update, "cost", "currency") == "USD":
                # The session's total so far.
                self._report_total(Usage(cost_microusd=microusd_at(update, "cost", "amount")))

    async def on_request(self, method: str, params: Any) -> Frame:
        if method in self._agent.ignored_requests:
            return {}
        if method != CLIENT_METHODS["session_request_permission"]:
            raise RequestError.method_not_found(method)
        allowed = False
        if self._turn.is_identified and self._summary is None:
            call = self._claim(dig(params, "toolCall"))
            allowed = (await self._turn.ask_permission(await self._agent.permission_request(call))).ok
        # The option is chosen by its kind, since ids and order differ between agents.
        # It is never "always", which would outlive this answer.
        wanted = "allow_once" if allowed else "reject_once"
        for option in frames_at(params, "options"):
            if option.get("kind") == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        if allowed:
            self._turn.notice("The agent offered no way to allow this only once, so it was refused.")
        return {"outcome": {"outcome": "cancelled"}}

    def _claim(self, update: Any) -> Frame:
        self._has_begun_work |= self._summary is None
        call_id = text_at(update, "toolCallId")
        call = self._tool_calls.setdefault(call_id, {"toolCallId": call_id})
        call.update({key: value for key, value in table_at(update).items() if value is not None})
        claim = Claim(
            call_id=call_id,
            title=text_at(call, "title"),
            kind=kind_of(call),
            status=text_at(call, "status") or "pending",
            arguments=to_text(call["rawInput"]) if call.get("rawInput") else "",
            output="\n".join(filter(None, (text_at(part, "content", "text") for part in frames_at(call, "content")))),
        )
        self._turn.claim(claim)
        return call

    def _catch_up_on_usage(self) -> None:
        if self._session_id and (total := self._agent.usage_so_far(self._session_id)):
            self._has_usage |= bool(total.input_tokens)
            self._report_total(total)

    def _report_total(self, total: Usage) -> None:
        more = usage_beyond(total, self._reported)
        self._turn.add_usage(more)
        add_usage(self._reported, more)

    def _add_usage(self, usage: Any) -> None:
        if usage:
            self._has_usage = True
            self._turn.add_usage(
                Usage(
                    input_tokens=count_at(usage, "inputTokens"),
                    output_tokens=count_at(usage, "outputTokens"),
                    cached_input_tokens=count_at(usage, "cachedReadTokens"),
                )
            )


async def _choose_model(peer: Peer, session: Any, model: str) -> None:
    session_id = text_at(session, "sessionId")
    ids = [option.get("id") for option in frames_at(session, "configOptions") if option.get("category") == "model"]
    if ids:
        params = {"sessionId": session_id, "configId": ids[0], "value": model}
        await peer.request(AGENT_METHODS["session_set_config_option"], params)
    elif dig(session, "models"):
        await peer.request("session/set_model", {"sessionId": session_id, "modelId": model})
    else:
        raise TurnFailed("This agent offers no choice of model over ACP. Leave out --model, and use --acp-arg.")


def _login_failure(error: RequestError, greeting: Any) -> TurnFailed:
    ways = [text_at(method, "description") or text_at(method, "name") for method in frames_at(greeting, "authMethods")]
    how = one_line("; or: ".join(ways), 400) or "Run it once by hand to log in"
    return TurnFailed(
        f"The agent wants a login ({describe_error(error)}).\n{how}.", FailureKind.FAILURE_KIND_AUTHENTICATION
    )
