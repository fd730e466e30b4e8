"""What the judge needs to know about an agent that calls it from a stop hook. Each such agent has it in its hook.py."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from supervisor_agents.files.polling import stamp_of
from supervisor_agents.frames import Frame, frames_at, text_at
from supervisor_agents.harnesses.cli import Answer, Cli, Question
from supervisor_agents.harnesses.harness import Parser
from supervisor_agents.harnesses.turns import last_turn
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import AgentStop, ReadStopResponse


@dataclass(frozen=True)
class Hook:
    # The agent's name in `agent-supervisor hook RUNTIME`.
    runtime: str
    # Makes a stop of the JSON that the agent gave its hook, and of the hook's environment.
    read_stop: Callable[[Frame, Environment], ReadStopResponse]
    # Asks the agent's CLI, with its tools and hooks off, and returns the model's answer.
    ask: Callable[[Cli, Question], Awaitable[Answer]]
    # The variables, or the starts of their names, that tie a process to one of the agent's sessions.
    session_variables: tuple[str, ...] = ()


def stop_from_transcript(given: Frame, parse: Parser, prompt_line: re.Pattern[bytes]) -> ReadStopResponse:
    """For a hook's input in Claude Code's form, which others have adopted. It names a transcript in JSON Lines."""
    path = text_at(given, "transcript_path")
    stop, fault = AgentStop(), "is not there"
    if stamp_of(path):
        try:
            stop, fault = last_turn(path, parse, prompt_line), "has no request in it"
        except OSError as error:
            fault = f"cannot be read ({error.strerror})"
    warnings = [] if stop.request else [f"The transcript {one_line(path, 500)!r} {fault}."]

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
    return ReadStopResponse(stop=stop, warnings=warnings)
