"""What every agent's transcript is turned into, and what a run of those entries says that the agent is doing."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.observer_pb2 import AgentDoing


class Kind(StrEnum):
    # What a person typed to the agent.
    PROMPT = auto()
    NUDGE = auto()
    # Anything else that sets the model going, such as the end of a background task.
    NOTICE = auto()
    MESSAGE = auto()
    TOOL_CALL = auto()
    TOOL_RESULT = auto()
    PERMISSION_REQUEST = auto()
    PERMISSION_ANSWER = auto()
    # A person stopped the turn, or refused a tool call.
    INTERRUPT = auto()
    ERROR = auto()
    TURN_END = auto()
    # These two are about the conversation, and no step in it.
    CONTEXT = auto()
    USAGE = auto()


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Kind
    # The words, or a tool's name.
    text: str = ""
    # Joins a result to its call. Of several USAGE entries with one id, only the last counts.
    id: str = ""
    at_ms: int = 0
    # For a tool call: if it is still open at this time, it is waiting for a person. None if it never is.
    asks_from_ms: int | None = None
    model: str = ""
    directory: str = ""
    plan_mode: bool | None = None
    usage: Usage | None = None


def time_ms(iso: str) -> int:
    """Zero if it is no time."""
    try:
        return max(0, round(datetime.fromisoformat(iso).timestamp() * 1000))
    except (ValueError, OverflowError, OSError):
        return 0


def label(text: str) -> str:
    """A name from an agent's file, made fit to store and show."""
    return one_line(text, limits.AGENT_LABEL_CHARS)


class Conversation:
    """The state after some entries. It keeps none of their words."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.model = ""
        self._calls: dict[str, Entry] = {}
        self._in_turn = False
        self._asking = False
        self._last_event = ""
        self._last_tool = ""
        self.take(entries)

    def take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.model = entry.model or self.model
            if entry.kind in (Kind.CONTEXT, Kind.USAGE):
                continue
            self._last_event = entry.kind.value
            self._in_turn = entry.kind not in (Kind.TURN_END, Kind.INTERRUPT, Kind.ERROR)
            if entry.kind is Kind.TOOL_CALL:
                self._calls[entry.id] = entry
                self._last_tool = label(entry.text)
            elif entry.kind is Kind.TOOL_RESULT:
                self._calls.pop(entry.id, None)
            elif entry.kind in (Kind.PERMISSION_REQUEST, Kind.PERMISSION_ANSWER):
                self._asking = entry.kind is Kind.PERMISSION_REQUEST
            elif entry.kind is Kind.PROMPT or not self._in_turn:
                # A call that a crash left open does not outlast the next prompt.
                self._calls.clear()
                self._asking = False

    def doing(self, now_ms: int, *, asking: bool = False, idle: bool = False) -> AgentDoing:
        """`asking` and `idle` are what the harness says outside its transcript."""
        calls = [] if idle else self._calls.values()
        asking = asking or self._asking or any(c.asks_from_ms is not None and c.asks_from_ms <= now_ms for c in calls)
        thinking = self._in_turn and not (idle or asking or calls)
        phases = {"waiting_input": asking, "tool": bool(calls), "model": thinking}
        return AgentDoing(
            open_tool=bool(calls),
            open_model_call=thinking,
            waiting_input=asking,
            last_event=Kind.PERMISSION_REQUEST.value if asking else self._last_event,
            last_tool=self._last_tool,
            phase=next((name for name, holds in phases.items() if holds), "idle"),
        )
