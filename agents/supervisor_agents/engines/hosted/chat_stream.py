"""Putting one reply together from a Chat Completions stream, in any of the forms that "compatible" servers send."""

import uuid
from dataclasses import dataclass, field

from supervisor_agents.frames import Frame, count_at, dig, frames_at, microusd_at, text_at, to_text
from supervisor_proto.v1.common_pb2 import ToolCall, Usage

_REASONING_KEYS = ("reasoning_content", "reasoning")


@dataclass
class _Call:
    index: object
    call_id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    # Gemini puts a signature here, and wants it back.
    extra_content: object = None


class ChatReply:
    def __init__(self) -> None:
        self.finish_reason = ""
        self.usage = Usage()
        self.reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._reasoning_key = ""
        self._reasoning_details: list[Frame] = []

    def take(self, chunk: Frame) -> tuple[str, str, bool]:
        """Add a chunk to the reply. Returns its text, its reasoning, and whether it added to a tool call."""
        if usage := dig(chunk, "usage"):
            # Some servers repeat a running total in every chunk.
            self.usage = Usage(
                input_tokens=count_at(usage, "prompt_tokens"),
                output_tokens=count_at(usage, "completion_tokens"),
                cached_input_tokens=count_at(usage, "prompt_tokens_details", "cached_tokens"),
                cost_microusd=microusd_at(usage, "cost"),
            )
        choice = next(iter(frames_at(chunk, "choices")), {})
        self.finish_reason = text_at(choice, "finish_reason") or self.finish_reason
        delta = choice.get("delta") or choice.get("message")
        fragments = frames_at(delta, "tool_calls")
        for fragment in fragments:
            self._take_fragment(fragment)
        self._reasoning_details += frames_at(delta, "reasoning_details")
        key = next((key for key in _REASONING_KEYS if text_at(delta, key)), "")
        self._reasoning_key = self._reasoning_key or key
        self.reasoning.append(text_at(delta, key))
        parts = "".join(text_at(part, "text") for part in frames_at(delta, "content"))
        return text_at(delta, "content") or parts or text_at(delta, "refusal"), self.reasoning[-1], bool(fragments)

    def calls(self) -> list[ToolCall]:
        """A call whose id is missing or repeated is given a new one."""
        seen: set[str] = set()
        for call in self._calls:
            if not call.call_id or call.call_id in seen:
                call.call_id = f"call_{uuid.uuid4().hex[:12]}"
            seen.add(call.call_id)
        return [
            ToolCall(call_id=call.call_id, tool=call.name, arguments="".join(call.arguments)) for call in self._calls
        ]

    def state(self) -> Frame:
        """What must go back to the server with this message, besides its text, calls and reasoning."""
        state = {
            "reasoning_key": self._reasoning_key,
            "reasoning_details": self._reasoning_details,
            "extra_content": {call.call_id: call.extra_content for call in self._calls if call.extra_content},
        }
        return {key: value for key, value in state.items() if value}

    def _take_fragment(self, fragment: Frame) -> None:
        index, call_id, name = fragment.get("index"), text_at(fragment, "id"), text_at(fragment, "function", "name")
        call = self._continued_by(index, call_id, name)
        if not call:
            call = _Call(index, call_id)
            self._calls.append(call)
        call.call_id = call.call_id or call_id
        call.name = call.name or name
        call.extra_content = fragment.get("extra_content") or call.extra_content
        if (arguments := dig(fragment, "function", "arguments")) is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else to_text(arguments))

    def _continued_by(self, index: object, call_id: str, name: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it starts a new one.

        Servers leave out the index, or the id, or give every call index 0, or every fragment a new id.
        """
        same_index = [call for call in self._calls if index is None or call.index == index]
        same_id = [call for call in same_index if call_id and call.call_id == call_id]
        if same_id:
            return None if name and same_id[-1].name not in ("", name) else same_id[-1]
        if not same_index:
            return None
        starts_another = name and same_index[-1].name and (call_id or index is None or name != same_index[-1].name)
        return None if starts_another else same_index[-1]
