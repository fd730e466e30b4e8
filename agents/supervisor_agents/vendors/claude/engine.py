"""Claude Code, through `claude -p` and stream-json, with the user's own login.

Claude Code keeps its own copy of the conversation, and would add even a failed turn to it. So each turn forks the
session of the last committed turn, and that one is never written to again. A lost turn is then simply never forked.

Before the prompt is sent, it is asked which settings it has loaded. The turn starts only if they make it ask us before
it uses a tool.
"""

import asyncio
import tempfile
import uuid
from pathlib import Path
from typing import Any

from supervisor_agents.drivers.agent_process import AgentProcess, agent_process, output_of
from supervisor_agents.drivers.handover import prompt_text
from supervisor_agents.drivers.retries import Retries
from supervisor_agents.drivers.slash_commands import invocation_in
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, count_at, dig, frames_at, list_at, microusd_at, text_at, to_text
from supervisor_agents.network.usage import anthropic_usage
from supervisor_agents.vendors.claude import command_line, errors, settings
from supervisor_agents.vendors.claude.requests import HOOKS, KINDS, Requests
from supervisor_proto.runtime.records.usage import add_usage, usage_beyond
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import AgentIdentity, Binding, Claim, ToolKind, Usage


class _NoSuchSession(Exception):
    """Claude Code no longer has the session that it was told to fork."""


class _SettingsIgnored(Exception):
    """One value that it does not expect makes it drop a whole settings file, and with it our rules to ask."""


async def run(turn: Turn) -> Binding | None:
    with tracing.span("claude session"):
        version = await _version(turn)
        resume, with_repository = turn.start.binding.external_session_id, True
        while True:
            try:
                return await _Conversation(turn, version, resume).run(with_repository=with_repository)
            except _NoSuchSession:
                turn.notice("Claude Code no longer has its copy of this session, so it is given the committed history.")
                resume = ""
            except _SettingsIgnored as error:
                if not with_repository:
                    raise TurnFailed(f"Claude Code ignored the settings that make it ask ({error}).") from None
                turn.notice(f"The repository's settings are not valid ({error}), so only their rules are kept.")
                with_repository = False


async def _version(turn: Turn) -> str:
    """Asked for separately: the stream gives the version only after the prompt, and it must be on record before."""
    return (await output_of(turn, ["--version"])).decode(errors="replace").strip().partition(" ")[0]


class _Conversation:
    def __init__(self, turn: Turn, version: str, resume: str) -> None:
        self._turn, self._resume = turn, resume
        self._identity = AgentIdentity(
            name="Claude Code", version=one_line(version), external_session_id=str(uuid.uuid4())
        )
        self._streamed = False
        self._limit_resets_s = 0
        self._api_error: Frame = {}
        self._requests = Requests(turn)
        self._retries = Retries(turn, "Claude Code")
        # Its cost is a running total, which a fork carries on.
        self._reported = Usage(cost_microusd=turn.start.binding.cost_microusd if resume else 0)

    async def run(self, *, with_repository: bool) -> Binding | None:
        turn = self._turn
        with tempfile.TemporaryDirectory(prefix="claude-") as scratch:
            turn.launcher.also_read(Path(scratch))
            arguments = await asyncio.to_thread(
                command_line.arguments, turn, Path(scratch), with_repository=with_repository
            )
            arguments += ["--session-id", self._identity.external_session_id]
            if self._resume:
                arguments += ["--resume", self._resume, "--fork-session"]
            async with agent_process(
                turn, [*arguments, *turn.start.worker.args], command_line.variables(turn)
            ) as claude:
                await self._converse(claude)
        return Binding(
            external_session_id=self._identity.external_session_id, cost_microusd=self._reported.cost_microusd
        )

    async def _converse(self, claude: AgentProcess) -> None:
        greeting = await self._control(claude, {"subtype": "initialize", "hooks": HOOKS})
        _check_it_will_ask(await self._control(claude, {"subtype": "get_settings"}))
        await self._turn.identify(self._identity)
        content = self._prompt(frames_at(greeting, "commands"))
        await claude.send({"type": "user", "message": {"role": "user", "content": content}})
        answers = Tasks(lambda error: self._turn.diagnostic(f"Could not answer a request: {error!r}"))
        try:
            while (frame := await _next_frame(claude)).get("type") != "result":
                if frame.get("type") == "control_request":
                    answers.start(self._answer(claude, frame))
                else:
                    self._take(frame)
        finally:
            await answers.cancel()
        self._take_result(frame)

    async def _control(self, claude: AgentProcess, request: Frame) -> Any:
        """Send a control request, and return its response. Only for use before the prompt."""
        await claude.send({"type": "control_request", "request_id": request["subtype"], "request": request})
        while (frame := await _next_frame(claude)).get("type") != "control_response":
            if frame.get("type") == "result":
                raise _NoSuchSession if self._resume else errors.failure(frame, {})
        return dig(frame, "response", "response")

    def _prompt(self, commands: list[Frame]) -> str | list[Frame]:
        resumed, invocation = bool(self._resume), invocation_in(self._turn)
        # Only custom commands are passed on. A built-in one could clear the conversation or change a setting.
        custom = {text_at(command, "name") for command in commands if _is_custom(command)}
        names = [f"{settings.PLUGIN}:{invocation.name}", invocation.name] if invocation else []
        name = next((name for name in names if name in custom), "")
        if not (invocation and name):
            return prompt_text(self._turn, resumed=resumed)
        # It expands a command in the last block, and passes the other blocks on as they are.
        blocks = [prompt_text(self._turn, resumed=resumed, request=invocation.note), f"/{name} {invocation.arguments}"]
        return [{"type": "text", "text": text} for text in blocks if text]

    def _take(self, frame: Frame) -> None:
        is_main_agent = not frame.get("parent_tool_use_id")
        match frame.get("type"), frame.get("subtype"):
            case "stream_event", _:
                self._take_event(frame.get("event"), is_main_agent)
            case "assistant", _:
                if is_main_agent:
                    self._api_error = frame if frame.get("error") else {}
                # One frame for each block, after that block's stream events if it was streamed.
                for block in frames_at(frame, "message", "content"):
                    if block.get("type") == "tool_use":
                        self._turn.claim(_claim(block))
                    elif is_main_agent and not self._streamed and text_at(frame, "message", "model") != "<synthetic>":
                        self._turn.say(text_at(block, "text"))
            case "user", _:
                for block in frames_at(frame, "message", "content"):
                    if block.get("type") == "tool_result":
                        self._turn.claim(_claimed_result(block))
            case "system", "api_retry":
                self._take_retry(frame)
            case "rate_limit_event", _ if text_at(frame, "rate_limit_info", "status") == "rejected":
                self._limit_resets_s = count_at(frame, "rate_limit_info", "resetsAt")

    def _take_event(self, event: Any, is_main_agent: bool) -> None:
        if text_at(event, "type") == "content_block_delta":
            self._turn.note_progress()
        if not is_main_agent:
            return
        if text_at(event, "type") in ("message_start", "message_stop"):
            self._streamed = event["type"] == "message_start"
        if text_at(event, "type") == "message_start":
            self._turn.break_paragraph()
            usage = anthropic_usage(dig(event, "message", "usage"))
            # The real count comes in `message_delta`.
            usage.ClearField("output_tokens")
            self._add_usage(usage)
        elif text_at(event, "type") == "message_delta":
            self._add_usage(Usage(output_tokens=count_at(event, "usage", "output_tokens")))
        self._turn.say(text_at(event, "delta", "text"))
        self._turn.think(text_at(event, "delta", "thinking"))

    def _take_retry(self, frame: Frame) -> None:
        fault, number = errors.fault_of_retry(frame), count_at(frame, "attempt")
        # One retry may refresh a login. Ten only waste minutes.
        if fault.status == 401 and number > 1:
            raise fault.failure("Claude Code's login was refused", {fault.kind: errors.LOGIN_ADVICE})
        self._retries.note(fault, number, count_at(frame, "retry_delay_ms") / 1000)

    def _take_result(self, result: Frame) -> None:
        # Usage was recorded as it arrived, in case the turn was lost. The result has the whole, and the cost.
        total = anthropic_usage(result.get("usage"))
        total.cost_microusd = microusd_at(result, "total_cost_usd")
        self._add_usage(usage_beyond(total, self._reported))
        # A model's error comes with the subtype "success".
        if result.get("is_error") or result.get("subtype") != "success":
            model = self._turn.manifest.engine.model
            raise errors.failure(result, self._api_error, limit_resets_s=self._limit_resets_s, model=model)

    def _add_usage(self, usage: Usage) -> None:
        self._turn.add_usage(usage)
        add_usage(self._reported, usage)

    async def _answer(self, claude: AgentProcess, frame: Frame) -> None:
        answer = await self._requests.answer(frame.get("request"))
        refusal = {"subtype": "error", "error": "Not supported."}
        response: Frame = refusal if answer is None else {"subtype": "success", "response": answer}
        await claude.send({"type": "control_response", "response": response | {"request_id": frame.get("request_id")}})


def _is_custom(command: Frame) -> bool:
    """A command of the user's has a `source`, and one of a plugin's is named PLUGIN:NAME."""
    return not command.get("builtin") and ("source" in command or ":" in text_at(command, "name"))


def _check_it_will_ask(loaded: Any) -> None:
    # A version that cannot show its settings gives no answer.
    if loaded and "Bash" not in list_at(loaded, "effective", "permissions", "ask"):
        flaws = [f"{text_at(each, 'path')}: {text_at(each, 'message')}" for each in frames_at(loaded, "errors")]
        raise _SettingsIgnored(one_line("; ".join(flaws), 300) or "it gave no reason")


async def _next_frame(claude: AgentProcess) -> Frame:
    if (frame := await claude.receive()) is None:
        raise await claude.failure()
    return frame


def _claim(block: Frame) -> Claim:
    name = text_at(block, "name")
    arguments = to_text(block.get("input"))
    return Claim(
        call_id=text_at(block, "id"),
        title=name,
        kind=KINDS.get(name, ToolKind.TOOL_KIND_UNSPECIFIED),
        status="in_progress",
        arguments=arguments,
    )


def _claimed_result(block: Frame) -> Claim:
    output = text_at(block, "content") or "\n".join(text_at(part, "text") for part in frames_at(block, "content"))
    status = "failed" if block.get("is_error") else "completed"
    return Claim(call_id=text_at(block, "tool_use_id"), status=status, output=output)
