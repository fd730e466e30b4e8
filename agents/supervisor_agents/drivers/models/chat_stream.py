"""Putting one reply together from a Chat Completions stream, in any of the forms that "compatible" servers send."""

import uuid
from dataclasses import dataclass, field

from supervisor_agents.drivers.models.wire import Piece, Reply, Stop
from supervisor_agents.frames import Frame, count_at, dig, frames_at, microusd_at, table_at, text_at, to_text
from supervisor_proto.v1.common_pb2 import ToolCall, Usage

_REASONING_KEYS = ("reasoning_content", "reasoning")
_DETAIL_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_STOPS = {
    "length": Stop.OUTPUT_LIMIT,
    "content_filter": Stop.REFUSED,
    "error": Stop.OVERLOADED,
    # DeepSeek's word, and then Mistral's.
    "insufficient_system_resource": Stop.OVERLOADED,
    "model_length": Stop.CONTEXT_FULL,
}


@dataclass
class _Call:
    index: object
    call_id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    # Gemini puts a signature here, and wants it back.
    extra_content: object = None


class ChatReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_Call] = []
        self._reasoning_key = ""
        self._reasoning_details: list[Frame] = []

    def take(self, event: Frame) -> Piece:
        if usage := table_at(event, "usage"):
            # Some servers repeat a running total in every chunk.
            self.usage, self.has_cost = _usage_in(usage), _has_cost(usage)
        choice = next(iter(frames_at(event, "choices")), {})
        if reason := text_at(choice, "finish_reason"):
            self.stop, self.stop_reason = _STOPS.get(reason, Stop.FINISHED), reason
        delta = choice.get("delta") or choice.get("message")
        fragments = frames_at(delta, "tool_calls")
        for fragment in fragments:
            self._take_fragment(fragment)
        details = frames_at(delta, "reasoning_details")
        for detail in details:
            self._take_detail(detail)
        key = next((key for key in _REASONING_KEYS if text_at(delta, key)), "")
        if key or dig(delta, "reasoning_content") == "":
            self._reasoning_key = self._reasoning_key or key or "reasoning_content"
        parts = "".join(text_at(part, "text") for part in frames_at(delta, "content"))
        text = text_at(delta, "content") or parts or text_at(delta, "refusal")
        return Piece(text, text_at(delta, key), is_progress=bool(fragments or details))

    def error_in(self, event: Frame) -> Frame | None:
        # OpenRouter has put an error both in the chunk and in its choice.
        return next((holder for holder in [event, *frames_at(event, "choices")] if holder.get("error")), None)

    def take_end_mark(self) -> None:
        if self.stop is Stop.CUT_OFF:
            self.stop = Stop.FINISHED

    @property
    def is_bound_to_request(self) -> bool:
        return any(text_at(detail, "format").startswith("anthropic") for detail in self._reasoning_details)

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
        state = {
            "reasoning_key": self._reasoning_key,
            "reasoning_details": self._reasoning_details,
            "extra_content": {call.call_id: call.extra_content for call in self._calls if call.extra_content},
        }
        return {key: value for key, value in state.items() if value}

    def _take_detail(self, fragment: Frame) -> None:
        """OpenRouter streams a block of reasoning as fragments with one index, its signature last.

        It wants it whole.
        """
        last = self._reasoning_details[-1] if self._reasoning_details else {}
        text_key = _DETAIL_TEXT_KEYS.get(text_at(fragment, "type"))
        is_same_block = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        # Some providers give every block the index 0, and then only its signature shows where one ends.
        follows_signature = text_key and last.get("signature") and fragment.get(text_key)
        if not (text_key and is_same_block) or follows_signature:
            self._reasoning_details.append(dict(fragment))
            return
        text = text_at(last, text_key) + text_at(fragment, text_key)
        last.update({key: value for key, value in fragment.items() if value})
        last[text_key] = text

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


def _usage_in(usage: Frame) -> Usage:
    read = count_at(usage, "prompt_tokens")
    # Gemini counts its thinking in the total alone.
    written = max(count_at(usage, "completion_tokens"), count_at(usage, "total_tokens") - read)
    cached = count_at(usage, "prompt_tokens_details", "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens")
    cost = microusd_at(usage, "cost")
    if usage.get("is_byok"):
        # With the user's own key, OpenRouter's `cost` is only its fee. Otherwise that includes the upstream cost.
        cost += microusd_at(usage, "cost_details", "upstream_inference_cost")
    return Usage(
        input_tokens=read,
        output_tokens=written,
        cached_input_tokens=cached,
        cache_write_tokens=count_at(usage, "prompt_tokens_details", "cache_write_tokens"),
        cost_microusd=cost,
    )


def _has_cost(usage: Frame) -> bool:
    path = ("cost_details", "upstream_inference_cost") if usage.get("is_byok") else ("cost",)
    return isinstance(dig(usage, *path), int | float)
