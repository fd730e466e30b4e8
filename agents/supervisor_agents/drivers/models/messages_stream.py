"""Putting one reply together from a stream of Anthropic's Messages API."""

from dataclasses import dataclass, field

from supervisor_agents.drivers.models.wire import Piece, Reply, Stop
from supervisor_agents.frames import Frame, count_at, table_at, text_at, to_text
from supervisor_agents.network.usage import anthropic_usage
from supervisor_proto.v1.common_pb2 import ToolCall

_THINKING = ("thinking", "redacted_thinking")
_STOPS = {
    "end_turn": Stop.FINISHED,
    "tool_use": Stop.FINISHED,
    "stop_sequence": Stop.FINISHED,
    "max_tokens": Stop.OUTPUT_LIMIT,
    "model_context_window_exceeded": Stop.CONTEXT_FULL,
}


@dataclass
class _Block:
    start: Frame
    # Of its text, its thinking or its arguments.
    pieces: list[str] = field(default_factory=list)
    signature: str = ""

    @property
    def kind(self) -> str:
        return text_at(self.start, "type")

    def as_state(self) -> Frame:
        match self.kind:
            case "text":
                return {"type": "text", "length": sum(map(len, self.pieces))}
            case "thinking":
                return {"type": "thinking", "thinking": "".join(self.pieces), "signature": self.signature}
            case "tool_use":
                return {"type": "tool_use"}
        return self.start


class MessagesReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, _Block] = {}
        self._counts: Frame = {}

    def take(self, event: Frame) -> Piece:
        index = count_at(event, "index")
        match text_at(event, "type"):
            case "message_start":
                self._count(table_at(event, "message", "usage"))
            case "content_block_start":
                self._blocks[index] = _Block(table_at(event, "content_block"))
                return _grow(self._blocks[index], table_at(event, "content_block"))
            case "content_block_delta" if index in self._blocks:
                return _grow(self._blocks[index], table_at(event, "delta"))
            case "message_delta":
                self._count(table_at(event, "usage"))
                self.stop_reason = text_at(event, "delta", "stop_reason") or self.stop_reason
            case "message_stop":
                self.stop = _STOPS.get(self.stop_reason, Stop.REFUSED)
        return Piece()

    def error_in(self, event: Frame) -> Frame | None:
        return event if event.get("error") else None

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                call_id=text_at(block.start, "id"),
                tool=text_at(block.start, "name"),
                arguments="".join(block.pieces) or to_text(table_at(block.start, "input")),
            )
            for block in self._blocks.values()
            if block.kind == "tool_use"
        ]

    def state(self) -> Frame:
        blocks = [block.as_state() for block in self._blocks.values() if block.kind]
        return {"blocks": blocks} if self.is_bound_to_request else {}

    @property
    def is_bound_to_request(self) -> bool:
        return any(block.kind in _THINKING for block in self._blocks.values())

    def _count(self, usage: Frame) -> None:
        """Each count is a running total, and a later event may leave it out."""
        self._counts |= {name: count for name, count in usage.items() if count is not None}
        self.usage = anthropic_usage(self._counts)


def _grow(block: _Block, delta: Frame) -> Piece:
    text, thinking = text_at(delta, "text"), text_at(delta, "thinking")
    block.pieces.append(text or thinking or text_at(delta, "partial_json"))
    block.signature += text_at(delta, "signature")
    return Piece(text, thinking, is_progress=True)
