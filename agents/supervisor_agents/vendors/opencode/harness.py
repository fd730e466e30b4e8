"""OpenCode: one SQLite database for all sessions, and a log that shows permission prompts.

The database also holds credentials. It is opened read-only, and only `session`, `message` and `part` are read. Its
settings may hold keys too, so they are not read for a default model: a session names its model at the first prompt.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import apsw

from supervisor_agents.files.polling import Stamp, Tail, stamp_of
from supervisor_agents.frames import Frame, count_at, dig, parse_frame, text_at
from supervisor_agents.harnesses.entries import Conversation, Entry, Kind, time_ms
from supervisor_agents.harnesses.harness import (
    Candidate,
    Harness,
    History,
    RunningAgent,
    Session,
    likeliest,
    option_value,
)
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.observer_pb2 import AgentDoing, ObserverSettings

_BUSY_MS = 200
_LOG_LINE = re.compile(rb"timestamp=(\S+) level=\w+ run=(\w+) message=(?:asking |\w+ session\.id=(\w+))")

_CANDIDATES = """
    SELECT id, time_created, time_updated,
        (SELECT CAST(data AS BLOB) FROM part WHERE session_id = session.id ORDER BY rowid LIMIT 1)
    FROM session WHERE parent_id IS NULL AND directory = ? AND time_updated >= ?
"""
_MESSAGES = "SELECT id, time_created, CAST(data AS BLOB) FROM message WHERE session_id = ?"
_ALL_MESSAGES = f"{_MESSAGES} ORDER BY time_created, id"
_LAST_MESSAGES = f"SELECT * FROM ({_MESSAGES} ORDER BY time_created DESC, id DESC LIMIT 3) ORDER BY time_created, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_WITH_SUBAGENTS = "session_id IN (SELECT ?1 UNION SELECT id FROM session WHERE parent_id = ?1)"
_PROGRESS = f"SELECT count(*), max(time_updated) FROM part WHERE {_WITH_SUBAGENTS}"
_PARTS_SINCE = f"SELECT CAST(data AS BLOB) FROM part WHERE {_WITH_SUBAGENTS} AND time_updated >= ?2"
_USAGE = """
    SELECT tokens_input + tokens_cache_read + tokens_cache_write, tokens_output + tokens_reasoning, tokens_cache_read,
        cost * 1e6
    FROM session WHERE id = ?
"""


class OpenCode(Harness):
    name = "opencode"
    utility_commands = frozenset(
        {"auth", "providers", "mcp", "debug", "upgrade", "models", "stats", "export", "session", "db"}
    )
    headless_arguments = frozenset({"run", "acp", "serve", "web"})

    def locate(self, agent: RunningAgent) -> str:
        if (named := option_value(agent.args, "-s", "--session")) and "--fork" not in agent.args:
            return named
        directory = os.path.normpath(os.path.join(agent.cwd, option_value(agent.args, "--dir")))
        rows = _rows(database_path(agent.settings), _CANDIDATES, directory, agent.started_ms)
        candidates = [
            Candidate(str(key), count_at(created), count_at(updated), text_at(parse_frame(part or b""), "text"))
            for key, created, updated, part in rows
        ]
        return likeliest(candidates, agent)

    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        database = database_path(agent.settings)
        exists = _rows(database, "SELECT 1 FROM session WHERE id = ?", session_id)
        return _Session(session_id, database) if exists else None

    def histories(self, settings: ObserverSettings, since_ms: int) -> list[History]:
        database = database_path(settings)
        sql = "SELECT id, directory FROM session WHERE parent_id IS NULL AND time_updated >= ? ORDER BY id"
        return [partial(_history, database, key, str(directory)) for key, directory in _rows(database, sql, since_ms)]


class _Session(Session):
    def __init__(self, session_id: str, database: str) -> None:
        super().__init__(session_id)
        self._database = database
        self._log_path = f"{os.path.dirname(database)}/log/opencode.log"
        self._log = Tail(self._log_path)
        self._files: list[Stamp | None] = []
        self._progress: list[Stamp] = []
        # Every process writes to the one log, each under a run id.
        self._run = b""
        self._asked_ms = 0

    def refresh(self) -> list[Stamp]:
        files = [stamp_of(path) for path in (self._database, f"{self._database}-wal", self._log_path)]
        if files != self._files and (progress := _rows(self._database, _PROGRESS, self.id)):
            self._files = files
            count, updated_ms = map(count_at, progress[0])
            self._progress = [Stamp(count, updated_ms * 1_000_000, 0)]
            self.conversation = Conversation(_entries(self._database, _rows(self._database, _LAST_MESSAGES, self.id)))
            if log := files[-1]:
                self._read_log(log)
        return self._progress

    def doing(self, now_ms: int) -> AgentDoing:
        doing = self.conversation.doing(now_ms)
        return self.conversation.doing(now_ms, asking=True) if self._asked_ms and doing.open_tool else doing

    def usage(self) -> Usage | None:
        return usage_of(self._database, self.id)

    def _read_log(self, stamp: Stamp) -> None:
        self._log.keeps_up(stamp)
        for line in filter(None, map(_LOG_LINE.match, self._log.lines())):
            at, run, session = line.groups()
            if session == self.id.encode():
                self._run = run
            elif not session and run == self._run:
                self._asked_ms = time_ms(at.decode(errors="replace"))
        # The answer is not logged. It shows when a tool starts to report, or ends.
        for (part,) in _rows(self._database, _PARTS_SINCE, self.id, self._asked_ms) if self._asked_ms else []:
            state = dig(parse_frame(part or b""), "state")
            if dig(state, "metadata") is not None or dig(state, "status") in ("completed", "error"):
                self._asked_ms = 0


def usage_of(database: str, session_id: str) -> Usage | None:
    names = ("input_tokens", "output_tokens", "cached_input_tokens", "cost_microusd")
    rows = _rows(database, _USAGE, session_id)
    return Usage(**dict(zip(names, map(count_at, rows[0]), strict=True))) if rows else None


def parse(message_id: str, at_ms: int, message: Frame, parts: list[Frame]) -> Iterator[Entry]:
    if message.get("role") == "user":
        yield Entry(Kind.CONTEXT, model=text_at(message, "model", "modelID"))
        typed = [part for part in parts if part.get("type") == "text" and not part.get("synthetic")]
        words = "\n\n".join(text_at(part, "text") for part in typed).strip()
        if not words or words.startswith(NUDGE_MARK):
            yield Entry(Kind.NUDGE if words else Kind.NOTICE)
        else:
            yield Entry(Kind.PROMPT, words, message_id, at_ms, plan_mode=message.get("agent") == "plan")
        return
    yield Entry(Kind.CONTEXT, model=text_at(message, "modelID"))
    # An assistant message that is a summary was written for compaction, and not to the user.
    for part in [] if message.get("summary") is True else parts:
        if part.get("type") == "text" and (words := text_at(part, "text").strip()):
            yield Entry(Kind.MESSAGE, words)
        elif part.get("type") == "tool":
            tool, call = text_at(part, "tool"), text_at(part, "callID")
            yield Entry(Kind.TOOL_CALL, tool, call, asks_from_ms=0 if tool == "question" else None)
            if dig(part, "state", "status") in ("completed", "error"):
                yield Entry(Kind.TOOL_RESULT, id=call)
            if "user rejected permission" in text_at(part, "state", "error"):
                yield Entry(Kind.INTERRUPT)
    if error := dig(message, "error"):
        yield Entry(Kind.INTERRUPT if text_at(error, "name") == "MessageAbortedError" else Kind.ERROR)
    elif text_at(message, "finish") not in ("", "tool-calls", "unknown"):
        yield Entry(Kind.TURN_END)


def _history(database: str, session_id: str, directory: str) -> Iterator[Entry]:
    yield Entry(Kind.CONTEXT, directory=directory)
    yield from _entries(database, _rows(database, _ALL_MESSAGES, session_id))


def _entries(database: str, messages: list[Any]) -> Iterator[Entry]:
    for message_id, created_ms, data in messages:
        parts = [part for (body,) in _rows(database, _PARTS, message_id) if (part := parse_frame(body or b""))]
        yield from parse(str(message_id), count_at(created_ms), parse_frame(data or b"") or {}, parts)


def database_path(settings: ObserverSettings) -> str:
    data_home = settings.data_home or settings.home + b"/.local/share"
    return os.fsdecode(settings.opencode_database or data_home + b"/opencode/opencode.db")


def _rows(database: str, sql: str, *values: str | int) -> list[Any]:
    """No rows if it is missing, locked or of an unknown version. No connection is kept open to delay a checkpoint."""
    if not stamp_of(database):
        return []
    try:
        with closing(apsw.Connection(database, flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(_BUSY_MS)
            return connection.execute(sql, values).fetchall()
    except (apsw.Error, UnicodeError):
        return []


HARNESS = OpenCode()
