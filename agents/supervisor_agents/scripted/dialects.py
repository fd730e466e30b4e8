"""Replies and errors in the form of each model API. A stream yields None once, where the text has been said."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from supervisor_agents.scripted.script import Reply

Events = Iterator[dict[str, Any] | str | None]

_MOST_PIECES = 40
_OPENAI_CODES = {
    401: "invalid_api_key",
    402: "insufficient_quota",
    429: "rate_limit_exceeded",
    503: "server_is_overloaded",
    529: "server_is_overloaded",
}
# Some agents pass on nothing but the message.
_OPENAI_MESSAGES = {
    "insufficient_quota": "You exceeded your current quota, please check your plan and billing details.",
    "rate_limit_exceeded": "Rate limit reached for requests.",
}
_UNWORDED = "Scripted error."
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _pieces(text: str) -> list[str]:
    words = re.findall(r"\s*\S+|\s+", text)
    step = len(words) // _MOST_PIECES + 1
    return ["".join(words[start : start + step]) for start in range(0, len(words), step)]


def chat_completions(reply: Reply, number: int, model: str) -> Events:
    base = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 0, "model": model}

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        return base | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk({"role": "assistant"})
    yield from (chunk({"reasoning_content": piece}) for piece in _pieces(reply.reasoning))
    yield from (chunk({"content": piece}) for piece in _pieces(reply.text))
    yield None
    for index, call in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": call.tool, "arguments": ""}}]})
        for piece in _pieces(call.arguments_text):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, "length" if reply.truncated else "tool_calls" if reply.calls else "stop")
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    details = {"total_tokens": sum(usage.values()), "prompt_tokens_details": {"cached_tokens": reply.cached_tokens}}
    yield base | {"choices": [], "usage": usage | details}
    yield "data: [DONE]"


def responses(reply: Reply, number: int, model: str) -> Events:
    response = {"id": f"resp_{number}", "model": model}
    yield {"type": "response.created", "response": response}
    if reply.reasoning:
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        yield {"type": "response.output_item.added", "item": thought}
        for piece in _pieces(reply.reasoning):
            delta = {"item_id": thought["id"], "summary_index": 0, "delta": piece}
            yield {"type": "response.reasoning_summary_text.delta", **delta}
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        whole = thought | {"summary": summary, "encrypted_content": f"encrypted-{number}"}
        yield {"type": "response.output_item.done", "item": whole}
    if reply.text:
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": message}
        for piece in _pieces(reply.text):
            yield {"type": "response.output_text.delta", "item_id": message["id"], "delta": piece}
        content = [{"type": "output_text", "text": reply.text}]
        yield {"type": "response.output_item.done", "item": message | {"content": content}}
    yield None
    for index, call in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        yield {
            "type": "response.output_item.done",
            "item": item | {"name": call.tool, "arguments": call.arguments_text},
        }
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    details = {"total_tokens": sum(usage.values()), "input_tokens_details": {"cached_tokens": reply.cached_tokens}}
    ending: dict[str, Any] = response | {"usage": usage | details}
    if reply.truncated:
        yield {
            "type": "response.incomplete",
            "response": ending | {"incomplete_details": {"reason": "max_output_tokens"}},
        }
    else:
        yield {"type": "response.completed", "response": ending}


def messages(reply: Reply, number: int, model: str) -> Events:
    def block(index: int, start: dict[str, Any], kind: str, key: str, text: str) -> Events:
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in _pieces(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        if kind == "thinking_delta":
            signature = {"type": "signature_delta", "signature": f"signed-{number}"}
            yield {"type": "content_block_delta", "index": index, "delta": signature}
        yield {"type": "content_block_stop", "index": index}

    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    usage = {"input_tokens": reply.input_tokens - reply.cached_tokens, "cache_read_input_tokens": reply.cached_tokens}
    yield {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}}
    indexes = itertools.count()
    if reply.reasoning:
        start: dict[str, Any] = {"type": "thinking", "thinking": "", "signature": ""}
        yield from block(next(indexes), start, "thinking_delta", "thinking", reply.reasoning)
    if reply.text:
        yield from block(next(indexes), {"type": "text", "text": ""}, "text_delta", "text", reply.text)
    yield None
    for call, index in zip(reply.calls, indexes, strict=False):
        start = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": call.tool, "input": {}}
        yield from block(index, start, "input_json_delta", "partial_json", call.arguments_text)
    stop_reason = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason},
        "usage": {"output_tokens": reply.output_tokens},
    }
    yield {"type": "message_stop"}


def openai_error(status: int, code: str, message: str) -> dict[str, Any]:
    general = "server_error" if status >= 500 else "invalid_request_error"
    code = code or _OPENAI_CODES.get(status, general)
    message = message or _OPENAI_MESSAGES.get(code, _UNWORDED)
    # These two are told by their type as well.
    kind = code if code in ("insufficient_quota", "usage_limit_reached") else "requests" if status == 429 else general
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def failed_response(status: int, code: str, message: str) -> dict[str, Any]:
    error = {"code": openai_error(status, code, message)["error"]["code"], "message": message}
    return {"type": "response.failed", "response": {"id": "resp_failed", "status": "failed", "error": error}}


def anthropic_error(status: int, code: str, message: str) -> dict[str, Any]:
    general = "api_error" if status >= 500 else "invalid_request_error"
    kind = code or _ANTHROPIC_TYPES.get(status, general)
    return {"type": "error", "error": {"type": kind, "message": message or _UNWORDED}}


@dataclass(frozen=True)
class Dialect:
    # Given the reply, the request's number and the model's name.
    stream: Callable[[Reply, int, str], Events]
    # Each is given a status, the API's name for the error, and a message. The last two may be empty.
    error_body: Callable[[int, str, str], dict[str, Any]]
    error_event: Callable[[int, str, str], dict[str, Any]]


BY_PATH_ENDING = {
    "/chat/completions": Dialect(chat_completions, openai_error, openai_error),
    "/responses": Dialect(responses, openai_error, failed_response),
    "/messages": Dialect(messages, anthropic_error, anthropic_error),
}


def encode(event: dict[str, Any] | str) -> bytes:
    if isinstance(event, str):
        return f"{event}\n\n".encode(errors="surrogateescape")
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
