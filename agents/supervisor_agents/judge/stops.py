"""From what a runtime gives its stop hook to a stop that can be judged."""

import hashlib

from google.protobuf import json_format

from supervisor_agents.files.polling import stamp_of
from supervisor_agents.frames import Frame, frames_at, parse_frame, text_at
from supervisor_agents.harnesses.turns import last_turn
from supervisor_agents.judge.redaction import make_storable, secrets_in
from supervisor_agents.vendors.claude import harness as claude
from supervisor_agents.vendors.codex import harness as codex
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import AgentStop, HookInput, ReadStopRequest, ReadStopResponse

RUNTIMES = ("claude-code", "codex", "opencode")

_CLAUDE_CAP = 8


def read_stop(request: ReadStopRequest) -> ReadStopResponse:
    warnings: list[str] = []
    runtime = request.hook.runtime or request.stop.runtime
    if runtime not in RUNTIMES and (runtime or request.HasField("hook")):
        raise InvalidArgument(f"The runtime must be one of {', '.join(RUNTIMES)}, not {one_line(runtime)!r}.")
    stop = _from_hook(request.hook, warnings) if request.HasField("hook") else request.stop
    if request.hook.runtime == "claude-code":
        stop.runtime_cap = _claude_cap(request.environment)
    stop.request_id = stop.request_id or _digest(stop.request)
    stop.fingerprint = _digest(stop.final_message)
    return ReadStopResponse(stop=make_storable(stop, secrets_in(request.environment)), warnings=warnings)


def _from_hook(hook: HookInput, warnings: list[str]) -> AgentStop:
    if (given := parse_frame(hook.json)) is None:
        raise InvalidArgument("The hook's input is not a JSON object.", field="hook")
    stop = _from_plugin(given) if hook.runtime == "opencode" else _from_transcript(hook.runtime, given, warnings)
    if not stop.session_id:
        raise InvalidArgument("The hook's input has no `session_id`.", field="hook")
    stop.runtime = hook.runtime
    return stop


def _from_plugin(given: Frame) -> AgentStop:
    try:
        return json_format.ParseDict(given, AgentStop(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise InvalidArgument(f"The hook's input is not a stop: {one_line(str(error), 200)}", field="hook") from None


def _from_transcript(runtime: str, given: Frame, warnings: list[str]) -> AgentStop:
    path, stop = text_at(given, "transcript_path"), AgentStop()
    harness = claude if runtime == "claude-code" else codex
    try:
        if stamp_of(path):
            stop = last_turn(path, harness.parse, harness.PROMPT_LINE)
        fault = "has no request in it" if stamp_of(path) else "is not there"
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    if not stop.request:
        warnings.append(f"The transcript {one_line(path, 500)!r} {fault}.")

    stop.session_id, stop.transcript_path = text_at(given, "session_id"), path
    stop.directory = text_at(given, "cwd") or stop.directory
    stop.request_id = stop.request_id or text_at(given, "prompt_id") or text_at(given, "turn_id")
    # The hook may run before the last message is in the file.
    stop.final_message = text_at(given, "last_assistant_message") or stop.final_message
    stop.tools_unknown = not stop.request
    stop.subagent = bool(given.get("agent_id")) or given.get("hook_event_name") == "SubagentStop"
    stop.errored |= given.get("hook_event_name") == "StopFailure"
    stop.background_tasks = sum(
        text_at(task, "status") in ("", "running", "pending") for task in frames_at(given, "background_tasks")
    )
    mode = text_at(given, "permission_mode")
    if runtime == "codex":
        stop.subagent |= codex.is_subagent(path)
        stop.plan_mode |= mode == "plan"
    elif mode:
        # An approved plan ends plan mode in mid-turn, which only the hook knows.
        stop.plan_mode = mode == "plan"
    return stop


def _claude_cap(environment: Environment) -> int:
    chosen = environment.variables.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", b"").strip()
    return int(chosen) if chosen.isdigit() and len(chosen) < 10 else _CLAUDE_CAP


def _digest(text: str) -> str:
    return hashlib.sha256("".join(text.casefold().split()).encode()).hexdigest()[:16]
