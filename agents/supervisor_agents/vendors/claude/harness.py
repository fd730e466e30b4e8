"""Claude Code: a JSON Lines file for each session, and a note for each process that names its session."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial

from supervisor_agents.files.polling import Stamp, is_file_name, paths_in, read_small, stamp_of
from supervisor_agents.frames import Frame, dig, frames_at, text_at
from supervisor_agents.harnesses.entries import Entry, Kind, time_ms
from supervisor_agents.harnesses.harness import (
    Candidate,
    Harness,
    History,
    LinesSession,
    RunningAgent,
    Session,
    entries_in,
    first_prompt,
    likeliest,
    option_value,
)
from supervisor_agents.network.usage import anthropic_usage
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.v1.observer_pb2 import AgentDoing, ObserverSettings

# Matches every line that holds a prompt, and few others. The opening quote is left out, which makes it far faster.
PROMPT_LINE = re.compile(rb'role": ?"user"(?!, ?"content": ?\[\{"(?:tool_use_id"|type": ?"tool_result"))')

_PROGRAM = re.compile(r"(^|/)(claude(\.exe)?|claude-code/cli\.js|claude/versions/[\d.]+)$")
_QUESTION_TOOLS = ("AskUserQuestion", "ExitPlanMode")
_ATTACHED = re.compile(r"<(system-reminder|ide_opened_file|ide_selection)>.*?(</\1>|\Z)", re.DOTALL)
# A built-in command starts with its name. One that the model carries out starts with <command-message>.
_LOCAL = ("<command-name>", "<local-command-", "<bash-", "<user-memory-input>", "Caveat: The messages below")
_COMMAND_PART = re.compile(r"<command-(?:name|args)>(.*?)(?:</command-|\Z)", re.DOTALL)
_NOTICES = ("<task-notification>", "<teammate-message", "Stop hook feedback:")


class Claude(Harness):
    name = "claude"
    utility_commands = frozenset(
        {"mcp", "plugin", "config", "auth", "doctor", "update", "install", "setup-token", "agents"}
    )
    headless_arguments = frozenset({"-p", "--print", "--output-format", "--input-format"})

    def recognises(self, program: str, args: Sequence[str]) -> bool:
        return bool(_PROGRAM.search(program))

    def locate(self, agent: RunningAgent) -> str:
        return (
            text_at(_note(agent), "sessionId")
            or option_value(agent.args, "--session-id")
            or ("" if "--fork-session" in agent.args else option_value(agent.args, "--resume", "-r"))
            or likeliest(list(_candidates(agent)), agent)
        )

    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        # Every project is searched for the id, since a folder's name is a lossy rewriting of the project's path.
        for folder in paths_in(os.fsdecode(agent.settings.claude_projects)):
            path = f"{folder}/{session_id}.jsonl"
            if is_file_name(session_id) and stamp_of(path):
                return _Session(session_id, path, agent)
        return None

    def default_model(self, settings: ObserverSettings) -> str:
        # "default" is Claude Code's own name for the model that the account gets.
        return text_at(read_small(os.fsdecode(settings.claude_settings)), "model") or "default"

    def histories(self, settings: ObserverSettings, since_ms: int) -> list[History]:
        folders = paths_in(os.fsdecode(settings.claude_projects))
        return [partial(entries_in, path, parse) for folder in folders for path, _ in _transcripts(folder, since_ms)]


class _Session(LinesSession):
    def __init__(self, session_id: str, path: str, agent: RunningAgent) -> None:
        super().__init__(session_id, path, parse)
        self._agent = agent
        self._subagents = path.removesuffix(".jsonl") + "/subagents"

    def refresh(self) -> list[Stamp]:
        # The parent's file stands still while a subagent works.
        return [*super().refresh(), *filter(None, map(stamp_of, paths_in(self._subagents)))]

    def doing(self, now_ms: int) -> AgentDoing:
        # A permission prompt is in the note, and not in the transcript. On a resume, the note is the later to appear.
        status = text_at(_note(self._agent), "status")
        return self.conversation.doing(now_ms, asking=status == "waiting", idle=status == "idle")


def parse(record: Frame) -> Iterator[Entry]:
    if record.get("isSidechain"):
        return
    match record.get("type"):
        case "assistant":
            yield from _from_assistant(record)
        case "user":
            yield from _from_user(record)
        case "attachment" if text_at(record, "attachment", "commandMode") == "prompt":
            # Typed while the agent was working.
            yield from _from_words(_words(dig(record, "attachment"), "prompt"), record)
        case "system" if record.get("subtype") == "turn_duration":
            yield Entry(Kind.TURN_END)


def _from_assistant(record: Frame) -> Iterator[Entry]:
    message = record.get("message")
    model = text_at(message, "model")
    if record.get("isApiErrorMessage"):
        yield Entry(Kind.ERROR)
        return
    if model == "<synthetic>":
        return
    yield Entry(Kind.CONTEXT, model=model)
    if usage := dig(message, "usage"):
        yield Entry(Kind.USAGE, id=text_at(message, "id") or text_at(record, "uuid"), usage=anthropic_usage(usage))
    if words := _words(message, "content"):
        yield Entry(Kind.MESSAGE, words)
    calls = [block for block in frames_at(message, "content") if block.get("type") == "tool_use"]
    for call in calls:
        tool = text_at(call, "name")
        yield Entry(Kind.TOOL_CALL, tool, text_at(call, "id"), asks_from_ms=0 if tool in _QUESTION_TOOLS else None)
    if not calls and dig(message, "stop_reason") in ("end_turn", "stop_sequence"):
        yield Entry(Kind.TURN_END)


def _from_user(record: Frame) -> Iterator[Entry]:
    results = [block for block in frames_at(record, "message", "content") if block.get("type") == "tool_result"]
    for result in results:
        yield Entry(Kind.TOOL_RESULT, id=text_at(result, "tool_use_id"))
        if result.get("is_error") and (
            record.get("toolDenialByPerson") or text_at(result, "content").startswith("The user doesn't want to")
        ):
            yield Entry(Kind.INTERRUPT)
    if not results:
        yield from _from_words(_words(record.get("message"), "content"), record)


def _from_words(said: str, record: Frame) -> Iterator[Entry]:
    words = _ATTACHED.sub("", said).strip()
    injected = record.get("isMeta") or record.get("isCompactSummary") or record.get("isSynthetic")
    if words.startswith("[Request interrupted by user"):
        yield Entry(Kind.INTERRUPT)
    elif words.startswith(NUDGE_MARK) or (NUDGE_MARK in said and (injected or words.startswith(_NOTICES))):
        yield Entry(Kind.NUDGE)
    elif words.startswith(_NOTICES) or text_at(record, "origin", "kind") not in ("", "human"):
        yield Entry(Kind.NOTICE)
    elif words and not injected and not words.startswith(_LOCAL):
        if words.startswith("<command-message>"):
            words = " ".join(_COMMAND_PART.findall(words)).strip()
        yield Entry(
            Kind.PROMPT,
            words,
            text_at(record, "uuid"),
            time_ms(text_at(record, "timestamp")),
            directory=text_at(record, "cwd"),
            plan_mode=record.get("permissionMode") == "plan",
        )


def _words(holder: object, key: str) -> str:
    texts = [text_at(block, "text") for block in frames_at(holder, key) if block.get("type") == "text"]
    return (text_at(holder, key) or "\n\n".join(texts)).strip()


def _note(agent: RunningAgent) -> object:
    """The file in which a process names its session and status, or None.

    It outlives a killed process, so it counts only if it cannot be from an earlier owner of the pid.
    """
    for pid in agent.pids:
        path = f"{os.fsdecode(agent.settings.claude_sessions)}/{pid}.json"
        note = read_small(path)
        if text_at(note, "procStart") == str(agent.start_ticks):
            return note
        if note and (stamp := stamp_of(path)) and stamp.modified_ms >= agent.started_ms:
            return note
    return None


def _candidates(agent: RunningAgent) -> Iterator[Candidate]:
    """The sessions that it may have. Only needed for a version of Claude Code that keeps no notes."""
    if not agent.cwd or os.path.isdir(agent.settings.claude_sessions):
        return
    folder = f"{os.fsdecode(agent.settings.claude_projects)}/{re.sub('[^a-zA-Z0-9]', '-', agent.cwd)}"
    for path, modified_ms in _transcripts(folder, agent.started_ms):
        first = first_prompt(path, parse)
        yield Candidate(os.path.basename(path).removesuffix(".jsonl"), first.at_ms, modified_ms, first.text)


def _transcripts(folder: str, since_ms: int) -> Iterator[tuple[str, int]]:
    for path in paths_in(folder):
        if path.endswith(".jsonl") and (stamp := stamp_of(path)) and stamp.modified_ms >= since_ms:
            yield path, stamp.modified_ms


HARNESS = Claude()
