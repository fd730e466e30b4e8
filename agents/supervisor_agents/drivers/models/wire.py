"""What every wire format has in common: a request that it encodes, and a reply that it puts together."""

import enum
import importlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple

import httpx2

from supervisor_agents.frames import Frame, parse_frame
from supervisor_proto.v1.common_pb2 import EngineSpec, Message, ToolCall, ToolSpec, Usage


@dataclass(frozen=True)
class Request:
    engine: EngineSpec
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    # Zero leaves it to the wire format.
    max_output_tokens: int = 0


class Server(NamedTuple):
    url: str
    # Empty if it takes none.
    key: str
    transport: httpx2.AsyncClient


class Piece(NamedTuple):
    """What one event of a stream added to the reply."""

    text: str = ""
    reasoning: str = ""
    # Something else grew, such as a tool call.
    is_progress: bool = False


class Stop(enum.Enum):
    # The stream ended before the server had said why.
    CUT_OFF = enum.auto()
    FINISHED = enum.auto()
    OUTPUT_LIMIT = enum.auto()
    CONTEXT_FULL = enum.auto()
    REFUSED = enum.auto()
    OVERLOADED = enum.auto()


class Reply(ABC):
    def __init__(self) -> None:
        self.usage = Usage()
        # The provider has said what it cost, if only that it was free.
        self.has_cost = False
        self.stop = Stop.CUT_OFF
        # The provider's own word for `stop`.
        self.stop_reason = ""

    @abstractmethod
    def take(self, event: Frame) -> Piece: ...

    @abstractmethod
    def error_in(self, event: Frame) -> Frame | None:
        """The error that this event reports, if any."""

    @abstractmethod
    def calls(self) -> list[ToolCall]: ...

    @abstractmethod
    def state(self) -> Frame:
        """What must go back to the server with this message, besides its text, calls and reasoning."""

    def take_end_mark(self) -> None:  # noqa: B027
        """The stream ended with [DONE]. That says nothing to a format that has a last event of its own."""

    @property
    def is_bound_to_request(self) -> bool:
        """The server takes `state` back only after exactly the conversation that led to it. See seals.py."""
        return False


Stream = AbstractAsyncContextManager[AsyncIterator[bytes]]


@dataclass(frozen=True)
class Wire:
    body: Callable[[Request], Frame]
    # Sends the body once. Raises what sending.py defines, or an httpx2.HTTPError once the reply has begun.
    send: Callable[[Server, Frame], Stream]
    new_reply: Callable[[], Reply]


def wire_of(engine: EngineSpec) -> Wire:
    """It can be slow the first time, since it may import an SDK. A session from 0.1.0 names no API."""
    wire: Wire = importlib.import_module(f"{__package__}.{engine.api or 'chat'}").WIRE
    return wire


def state_of(message: Message) -> Frame:
    return (parse_frame(message.engine_state) or {}) if message.engine_state else {}


def valid_arguments(call: ToolCall) -> str:
    """Servers that parse the history refuse malformed arguments, which would spoil the session for good."""
    return call.arguments if parse_frame(call.arguments.encode()) is not None else "{}"


def split_text(text: str, lengths: Sequence[int]) -> Iterator[str]:
    """A message's text, as the parts that it came in. The last takes what is left, since redaction changes lengths."""
    start = 0
    for length in lengths[:-1]:
        yield text[start : start + length]
        start += length
    yield text[start:]
