"""OpenAI's Responses API, used without state: nothing is stored there, and reasoning comes back to us encrypted.

A reply is a list of items, and the server wants them back in order. A message's state is that list, less the text and
the arguments, which the message holds already.
"""

import functools
import json
from collections.abc import Iterator

from supervisor_agents.drivers.models.sending import post
from supervisor_agents.drivers.models.wire import (
    Piece,
    Reply,
    Request,
    Stop,
    Wire,
    split_text,
    state_of,
    valid_arguments,
)
from supervisor_agents.frames import Frame, count_at, dig, frames_at, microusd_at, table_at, text_at
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, Message, ToolCall, Usage

_STOP_BY_REASON = {"max_output_tokens": Stop.OUTPUT_LIMIT}


def _body(request: Request) -> Frame:
    body: Frame = {
        "model": request.engine.model,
        "instructions": request.instructions,
        "input": [item for message in request.messages for item in _items_of(message)],
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.engine.reasoning:
        body["reasoning"] = {"effort": request.engine.reasoning}
    if request.max_output_tokens:
        body["max_output_tokens"] = request.max_output_tokens
    if request.tools:
        # Strict is the default here, and would make every optional argument a required one.
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": json.loads(tool.arguments_schema),
                "strict": False,
            }
            for tool in request.tools
        ]
    return body


def _items_of(message: Message) -> Iterator[Frame]:
    if message.role == ROLE_TOOL:
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    elif message.role == ROLE_ASSISTANT:
        yield from _assistant_items(message)
    else:
        yield {"role": "user", "content": message.text}


def _assistant_items(message: Message) -> Iterator[Frame]:
    # A message from another engine has no state.
    plain: list[Frame] = [{"type": "message"}] if message.text else []
    plain += [{"type": "function_call"} for _ in message.tool_calls]
    items = frames_at(state_of(message), "items") or plain
    texts = split_text(message.text, [count_at(item, "length") for item in items if item["type"] == "message"])
    calls = iter(message.tool_calls)
    for item in items:
        if item["type"] == "function_call":
            call = next(calls)
            yield item | {"call_id": call.call_id, "name": call.tool or "unnamed", "arguments": valid_arguments(call)}
        elif item["type"] == "message":
            content = [{"type": "output_text", "text": next(texts), "annotations": []}]
            kept = {key: value for key, value in item.items() if key != "length"}
            yield kept | {"role": "assistant", "status": "completed", "content": content}
        else:
            yield item


class ResponsesReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Frame] = []
        self._calls: list[ToolCall] = []
        # Of the message item that is being streamed.
        self._length = 0

    def take(self, event: Frame) -> Piece:
        match text_at(event, "type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._length += len(text_at(event, "delta"))
                return Piece(text=text_at(event, "delta"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return Piece(reasoning=text_at(event, "delta"))
            case "response.output_item.done":
                return Piece(text=self._take_item(table_at(event, "item")), is_progress=True)
            case "response.output_item.added" | "response.function_call_arguments.delta":
                return Piece(is_progress=True)
            case "response.completed":
                self.stop = Stop.FINISHED
            case "response.incomplete":
                self.stop_reason = text_at(event, "response", "incomplete_details", "reason")
                self.stop = _STOP_BY_REASON.get(self.stop_reason, Stop.REFUSED)
        if usage := table_at(event, "response", "usage"):
            self.usage, self.has_cost = _usage_in(usage), "cost" in usage
        return Piece()

    def error_in(self, event: Frame) -> Frame | None:
        if event.get("type") == "response.failed":
            return table_at(event, "response")
        return event if event.get("type") == "error" or event.get("error") else None

    def calls(self) -> list[ToolCall]:
        return self._calls

    def state(self) -> Frame:
        streamed_only = [{"type": "message"}] if self._length else []
        items = [*self._items, *streamed_only]
        # The server refuses reasoning that nothing follows.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return {"items": items} if items else {}

    def _take_item(self, item: Frame) -> str:
        """Returns any text of it that was not streamed."""
        identity = {key: item[key] for key in ("type", "id", "phase") if item.get(key)}
        unstreamed = ""
        match item.get("type"):
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                # Without either, it is only a reference to something that was not stored.
                kept = {key: item[key] for key in ("encrypted_content", "content") if item.get(key)}
                self._items.append(identity | kept | {"summary": frames_at(item, "summary")})
            case "function_call":
                call_id = text_at(item, "call_id") or text_at(item, "id")
                self._calls.append(
                    ToolCall(call_id=call_id, tool=text_at(item, "name"), arguments=text_at(item, "arguments"))
                )
                self._items.append(identity)
            case "message":
                if not self._length:
                    parts = frames_at(item, "content")
                    unstreamed = "".join(text_at(part, "text") or text_at(part, "refusal") for part in parts)
                self._items.append(identity | {"length": self._length or len(unstreamed)})
                self._length = 0
        return unstreamed


def _usage_in(usage: Frame) -> Usage:
    details = dig(usage, "input_tokens_details")
    return Usage(
        input_tokens=count_at(usage, "input_tokens"),
        output_tokens=count_at(usage, "output_tokens"),
        cached_input_tokens=count_at(details, "cached_tokens"),
        cache_write_tokens=count_at(details, "cache_write_tokens"),
        cost_microusd=microusd_at(usage, "cost"),
    )


WIRE = Wire(_body, functools.partial(post, "/responses"), ResponsesReply)
