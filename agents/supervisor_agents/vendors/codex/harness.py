"""Codex: a rollout file of JSON Lines for each thread."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import psutil

from supervisor_agents.files.polling import paths_in, read_small, records, stamp_of
from supervisor_agents.frames import Frame, count_at, dig, frames_at, parse_frame, text_at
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
)
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.runtime.system.psutil_errors import UNSEEN
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.observer_pb2 import ObserverSettings

# Matches every line that holds a prompt, and few others.
PROMPT_LINE = re.compile(rb'role": ?"user"')

_PROGRAM = re.compile(r"(^|/)(codex(\.exe)?|codex/bin/codex\.js|codex-(x86_64|aarch64)-[\w-]+)$")
_ROLLOUT = re.compile(r"/rollout-[^/]*?([0-9a-f-]{36})\.jsonl$")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_QUESTION_TOOLS = ("request_user_input", "request_permissions")
# Codex sends its own context in the user's role, each piece inside a tag.
_INJECTED = re.compile(r"# AGENTS\.md instructions|<(\w+_\w+|skill|image|INSTRUCTIONS)\b[^>]*>|</image>")
_IDE_REQUEST = "## My request for Codex:"
_DEFAULT_YIELD_MS = 10_000
_YIELD_MARGIN_MS = 3000


class Codex(Harness):
    name = "codex"
    utility_commands = frozenset(
        {"login", "logout", "mcp", "plugin", "completion", "update", "doctor", "sandbox", "debug"}
    )
    headless_arguments = frozenset({"exec", "e", "review", "app-server", "mcp-server"})

    def recognises(self, program: str, args: Sequence[str]) -> bool:
        # The daemon serves every terminal session, each of which is counted by its own process.
        is_daemon = "app-server" in args[:1] and ("--managed-daemon" in args or "daemon" in args[1:2])
        return bool(_PROGRAM.search(program)) and not is_daemon

    def locate(self, agent: RunningAgent) -> str:
        held = [path for pid in agent.pids for path in _open_files(pid) if _thread_of(path)]
        own = [path for path in held if _is_main(path) and stamp_of(path)]
        if own:
            return _thread_of(max(own, key=lambda path: (_modified_ms(path), path)))
        return "" if self.headless_arguments.intersection(agent.args) else likeliest(list(_candidates(agent)), agent)

    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        with suppress(FileNotFoundError):
            return LinesSession(session_id, _rollout_of(os.fsdecode(agent.settings.codex_home), session_id), parse)
        return None

    def default_model(self, settings: ObserverSettings) -> str:
        return text_at(read_small(f"{os.fsdecode(settings.codex_home)}/config.toml"), "model")

    def histories(self, settings: ObserverSettings, since_ms: int) -> list[History]:
        home = glob.escape(os.fsdecode(settings.codex_home))
        paths = glob.glob(f"{home}/sessions/**/*.jsonl", recursive=True)
        paths += glob.glob(f"{home}/archived_sessions/*.jsonl")
        return [
            partial(entries_in, path, parse)
            for path in sorted(paths)
            if _modified_ms(path) >= since_ms and _is_main(path)
        ]


def parse(record: Frame) -> Iterator[Entry]:
    payload = record.get("payload")
    match record.get("type"), text_at(payload, "type"):
        case "session_meta" | "turn_context", _:
            yield Entry(Kind.CONTEXT, model=text_at(payload, "model"), directory=text_at(payload, "cwd"))
        case "event_msg", "task_started":
            yield Entry(Kind.CONTEXT, plan_mode=text_at(payload, "collaboration_mode_kind") == "plan")
        case "event_msg", "task_complete":
            yield Entry(Kind.ERROR if dig(payload, "error") else Kind.TURN_END)
        case "event_msg", "turn_aborted":
            yield Entry(Kind.INTERRUPT)
        case "event_msg", "token_count" if last := dig(payload, "info", "last_token_usage"):
            # The last call's usage is counted, since a fork's running total starts from its parent's.
            # The total serves as the id, which tells a repeated record from a new call.
            total = count_at(payload, "info", "total_token_usage", "total_tokens")
            counts = {name: count_at(last, name) for name in ("input_tokens", "cached_input_tokens", "output_tokens")}
            yield Entry(Kind.USAGE, id=str(total), usage=Usage(**counts))
        case "response_item", "message":
            yield from _from_message(record)
        case "response_item", kind if kind in _CALLS:
            tool = text_at(payload, "name") or "shell"
            yield Entry(Kind.TOOL_CALL, tool, text_at(payload, "call_id"), asks_from_ms=_asks_from_ms(tool, record))
        case "response_item", kind if kind.removesuffix("_output") in _CALLS:
            yield Entry(Kind.TOOL_RESULT, id=text_at(payload, "call_id"))
            if text_at(payload, "output")[:200].rstrip().endswith(("rejected by user", "aborted by user")):
                yield Entry(Kind.INTERRUPT)


def is_subagent(path: str) -> bool:
    return stamp_of(path) is not None and not _is_main(path)


def _from_message(record: Frame) -> Iterator[Entry]:
    payload = record.get("payload")
    texts = [text_at(block, "text").strip() for block in frames_at(payload, "content")]
    words = "\n\n".join(text for text in texts if text and not _INJECTED.match(text))
    match dig(payload, "role"):
        case "assistant" if any(texts):
            yield Entry(Kind.MESSAGE, "\n\n".join(texts))
        case "user" if words.startswith(NUDGE_MARK):
            yield Entry(Kind.NUDGE)
        case "user" if words:
            request = words.rpartition(_IDE_REQUEST)[2].strip()
            at = text_at(record, "timestamp")
            yield Entry(Kind.PROMPT, request, text_at(payload, "id") or at, time_ms(at))
        case "user" if any(text.startswith(("<hook_prompt", "<subagent_notification")) for text in texts):
            yield Entry(Kind.NUDGE if any(NUDGE_MARK in text for text in texts) else Kind.NOTICE)


def _asks_from_ms(tool: str, record: Frame) -> int | None:
    """From when an open call must be waiting for a person. None if it never is.

    Codex does not record a request for approval. But a running command returns some output after its yield time, and
    one that waits for approval does not.
    """
    if tool in _QUESTION_TOOLS:
        return 0
    arguments = parse_frame(text_at(record, "payload", "arguments").encode()) if tool == "exec_command" else None
    if text_at(arguments, "sandbox_permissions") != "require_escalated":
        return None
    yield_ms = count_at(arguments, "yield_time_ms") or _DEFAULT_YIELD_MS
    return time_ms(text_at(record, "timestamp")) + yield_ms + _YIELD_MARGIN_MS


def _candidates(agent: RunningAgent) -> Iterator[Candidate]:
    """A terminal session's rollout is held open by the shared daemon, but its lock tells that it is in use."""
    home = os.fsdecode(agent.settings.codex_home)
    for lock in paths_in(f"{home}/thread-writer-locks"):
        with suppress(FileNotFoundError):
            path = _rollout_of(home, os.path.basename(lock).removesuffix(".lock"))
            meta, updated_ms = _meta(path), _modified_ms(path)
            in_terminal = "tui" in text_at(meta, "originator") and _is_main(path)
            if in_terminal and updated_ms >= agent.started_ms and text_at(meta, "cwd") == agent.cwd:
                prompt = first_prompt(path, parse).text
                yield Candidate(_thread_of(path), time_ms(text_at(meta, "timestamp")), updated_ms, prompt)


@functools.lru_cache(maxsize=1024)
def _rollout_of(home: str, thread: str) -> str:
    """The path of a thread's rollout. It raises if there is none yet, since the cache must not remember that."""
    if re.fullmatch(r"[0-9a-f-]{36}", thread):
        for path in glob.iglob(f"{glob.escape(home)}/sessions/*/*/*/rollout-*{thread}.jsonl"):
            return path
    raise FileNotFoundError(thread)


def _thread_of(path: str) -> str:
    return named[1] if (named := _ROLLOUT.search(path)) else ""


def _meta(path: str) -> object:
    return dig(next(records(path), None), "payload")


def _is_main(path: str) -> bool:
    """False for a subagent's rollout."""
    return not dig(_meta(path), "source", "subagent")


def _modified_ms(path: str) -> int:
    return stamp.modified_ms if (stamp := stamp_of(path)) else -1


def _open_files(pid: int) -> list[str]:
    with suppress(*UNSEEN):
        return [file.path for file in psutil.Process(pid).open_files()]
    return []


HARNESS = Codex()
