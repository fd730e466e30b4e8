"""Claude Code, through `claude -p` and stream-json, with the user's own login.

Each turn forks the session of the last committed one, which is therefore never written to again.
"""

import json
import uuid
from typing import Any

from supervisor_agents.diffs import unified_diff
from supervisor_agents.engines.agent_process import AgentProcess, agent_process, output_of
from supervisor_agents.engines.claude import errors
from supervisor_agents.engines.handover import prompt_text
from supervisor_agents.engines.permissions import kind_for_paths
from supervisor_agents.engines.retries import Retries
from supervisor_agents.engines.turn import Turn
from supervisor_agents.frames import Frame, count_at, dig, frames_at, microusd_at, text_at, to_text
from supervisor_proto.runtime import tracing
from supervisor_proto.runtime.tasks import Tasks
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.usage import add_usage, usage_beyond
from supervisor_proto.v1.common_pb2 import AgentIdentity, Binding, Claim, ToolKind, Usage
from supervisor_proto.v1.engine_pb2 import PermissionRequest

_KINDS = {
    **dict.fromkeys(["Read", "Glob", "Grep"], ToolKind.TOOL_KIND_READ),
    **dict.fromkeys(["Write", "Edit", "MultiEdit", "NotebookEdit"], ToolKind.TOOL_KIND_WRITE),
    "Bash": ToolKind.TOOL_KIND_COMMAND,
}
_ACTING_TOOLS = [name for name, kind in _KINDS.items() if kind != ToolKind.TOOL_KIND_READ]
# An "ask" rule beats the "allow" rules in the user's own settings.
_SETTINGS = {"permissions": {"ask": [*_ACTING_TOOLS, "Monitor", "WebFetch", "WebSearch", "EnterWorktree", "mcp__*"]}}
_VARIABLES = {
    # A background subagent would outlive the result that ends the turn.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # With --add-dir, this keeps the repository's CLAUDE.md while its settings, which can run commands, stay out.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
}
# Only its last failure says what went wrong, so it has to run out of retries before we run out of patience.
_FEW_RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "3"}


class _NoSuchSession(Exception):
    pass


async def run(turn: Turn) -> Binding | None:
    with tracing.span("claude session"):
        version = await _version(turn)
        try:
            return await _Conversation(turn, version, turn.start.binding.external_session_id).run()
        except _NoSuchSession:
            turn.notice("Claude Code no longer has its copy of this session, so it is given the committed history.")
            return await _Conversation(turn, version, "").run()


async def _version(turn: Turn) -> str:
    """The stream gives it only after the prompt, and it must be on record before."""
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
        self._retries = Retries(turn, "Claude Code")
        # Its cost is a running total, which a fork carries on.
        self._reported = Usage(cost_microusd=turn.start.binding.cost_microusd if resume else 0)

    async def run(self) -> Binding | None:
        answers = Tasks(lambda error: self._turn.diagnostic(f"Could not answer a permission request: {error!r}"))
        variables = _VARIABLES | (_FEW_RETRIES if self._turn.waits_out_outages else {})
        async with agent_process(self._turn, self._arguments(), variables) as claude:
            await self._wait_until_ready(claude)
            await self._turn.identify(self._identity)
            text = prompt_text(self._turn, resumed=bool(self._resume))
            await claude.send({"type": "user", "message": {"role": "user", "content": text}})
            try:
                while (frame := await _next(claude)).get("type") != "result":
                    if frame.get("type") == "control_request":
                        answers.start(self._answer(claude, frame))
                    else:
                        self._take(frame)
            finally:
                await answers.cancel()
            self._take_result(frame)
        return Binding(
            external_session_id=self._identity.external_session_id, cost_microusd=self._reported.cost_microusd
        )

    def _arguments(self) -> list[str]:
        manifest = self._turn.manifest
        arguments = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        arguments += ["--include-partial-messages", "--permission-prompt-tool", "stdio", "--permission-mode", "default"]
        arguments += ["--setting-sources", "user", "--settings", json.dumps(_SETTINGS), f"--add-dir={manifest.root}"]
        arguments += ["--session-id", self._identity.external_session_id]
        if self._resume:
            arguments += ["--resume", self._resume, "--fork-session"]
        options = {"model": manifest.engine.model, "effort": manifest.engine.reasoning}
        options["append-system-prompt"] = manifest.system_prompt
        return [
            *arguments,
            *(f"--{name}={value}" for name, value in options.items() if value),
            *self._turn.start.worker.args,
        ]

    async def _wait_until_ready(self, claude: AgentProcess) -> None:
        await claude.send({"type": "control_request", "request_id": "start", "request": {"subtype": "initialize"}})
        while (frame := await _next(claude)).get("type") != "control_response":
            if frame.get("type") == "result":
                raise _NoSuchSession if self._resume else errors.failure(frame, {})

    def _take(self, frame: Frame) -> None:
        is_own = not frame.get("parent_tool_use_id")
        match frame.get("type"), frame.get("subtype"):
            case "stream_event", _:
                self._take_event(frame.get("event"), is_own)
            case "assistant", _:
                if is_own:
                    self._api_error = frame if frame.get("error") else {}
                # One frame for each block, after that block's stream events if it was streamed.
                for block in frames_at(frame, "message", "content"):
                    if block.get("type") == "tool_use":
                        self._turn.claim(_claim(block))
                    elif is_own and not self._streamed and text_at(frame, "message", "model") != "<synthetic>":
                        self._turn.say(text_at(block, "text"))
            case "user", _:
                for block in frames_at(frame, "message", "content"):
                    if block.get("type") == "tool_result":
                        self._turn.claim(_claimed_result(block))
            case "system", "api_retry":
                self._take_retry(frame)
            case "rate_limit_event", _ if text_at(frame, "rate_limit_info", "status") == "rejected":
                self._limit_resets_s = count_at(frame, "rate_limit_info", "resetsAt")

    def _take_event(self, event: Any, is_own: bool) -> None:
        if text_at(event, "type") == "content_block_delta":
            self._turn.note_progress()
        if not is_own:
            return
        if text_at(event, "type") in ("message_start", "message_stop"):
            self._streamed = event["type"] == "message_start"
        if text_at(event, "type") == "message_start":
            self._turn.break_paragraph()
            self._add_usage(_usage(dig(event, "message", "usage"), with_output=False))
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
        total = _usage(result.get("usage"))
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
        request = frame.get("request")
        response: Frame = {"subtype": "error", "error": "Not supported."}
        if text_at(request, "subtype") == "can_use_tool":
            answer = await self._turn.ask_permission(_permission_request(self._turn, request))
            allow = {"behavior": "allow", "updatedInput": dig(request, "input")}
            response = {
                "subtype": "success",
                "response": allow if answer.ok else {"behavior": "deny", "message": answer.text},
            }
        await claude.send({"type": "control_response", "response": response | {"request_id": frame.get("request_id")}})


async def _next(claude: AgentProcess) -> Frame:
    if (frame := await claude.receive()) is None:
        raise await claude.failure()
    return frame


def _usage(usage: Any, *, with_output: bool = True) -> Usage:
    cached = count_at(usage, "cache_read_input_tokens")
    return Usage(
        input_tokens=count_at(usage, "input_tokens") + count_at(usage, "cache_creation_input_tokens") + cached,
        output_tokens=count_at(usage, "output_tokens") if with_output else 0,
        cached_input_tokens=cached,
    )


def _claim(block: Frame) -> Claim:
    name = text_at(block, "name")
    arguments = to_text(block.get("input"))
    return Claim(
        call_id=text_at(block, "id"),
        title=name,
        kind=_KINDS.get(name, ToolKind.TOOL_KIND_UNSPECIFIED),
        status="in_progress",
        arguments=arguments,
    )


def _claimed_result(block: Frame) -> Claim:
    output = text_at(block, "content") or "\n".join(text_at(part, "text") for part in frames_at(block, "content"))
    status = "failed" if block.get("is_error") else "completed"
    return Claim(call_id=text_at(block, "tool_use_id"), status=status, output=output)


def _permission_request(turn: Turn, asked: Any) -> PermissionRequest:
    tool, arguments = text_at(asked, "tool_name"), dig(asked, "input")
    path = text_at(arguments, "file_path") or text_at(arguments, "notebook_path") or text_at(arguments, "path")
    request = PermissionRequest(call_id=text_at(asked, "tool_use_id"), tool=tool, summary=to_text(arguments))
    if tool == "Bash":
        request.kind, request.summary = ToolKind.TOOL_KIND_COMMAND, text_at(arguments, "command")
    elif tool in _KINDS:
        request.kind = kind_for_paths(turn, _KINDS[tool], [path])
    if tool == "Write":
        request.summary = (
            f"The whole content of {path} becomes:\n{unified_diff(path, None, text_at(arguments, 'content'))}"
        )
    elif tool == "Edit":
        diff = unified_diff(path, text_at(arguments, "old_string") + "\n", text_at(arguments, "new_string") + "\n")
        request.summary = f"At every occurrence:\n{diff}" if dig(arguments, "replace_all") else diff
    return request
