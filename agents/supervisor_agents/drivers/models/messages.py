"""Anthropic's Messages API, through its own SDK.

A reply is a list of blocks. Thinking blocks are signed, and must go back whole and in their places. So a message's
state is that list, less the text and the arguments, which the message holds already.
"""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import anthropic

from supervisor_agents.drivers.faults import fault_in
from supervisor_agents.drivers.models.messages_stream import MessagesReply
from supervisor_agents.drivers.models.sending import TIMEOUT, NotAnswered, Refused
from supervisor_agents.drivers.models.wire import Request, Server, Wire, split_text, state_of
from supervisor_agents.frames import Frame, count_at, frames_at, parse_frame
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, EngineSpec, Message

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
# Models up to 4.5 think only within a budget of tokens, and some of them write no more than 32,000.
_BUDGETED_MODEL = re.compile(r"claude-(3|\w+-4(-[015])?(-\d{8})?$)")
_BUDGETS = {"minimal": 1024, "low": 4000, "medium": 10_000}
_LARGEST_BUDGET = 24_000


def _body(request: Request) -> Frame:
    model = request.engine.model
    most_tokens = 32_000 if _BUDGETED_MODEL.search(model) else 64_000
    # A mark at the top level follows the end of the conversation. That on the system prompt serves other sessions.
    body: Frame = {"model": model, "max_tokens": most_tokens, "messages": _messages(request), **_CACHE_MARK}
    if request.instructions:
        body["system"] = [{"type": "text", "text": request.instructions, **_CACHE_MARK}]
    if request.max_output_tokens:
        body["max_tokens"] = request.max_output_tokens
    elif request.engine.reasoning:
        body |= _thinking(request.engine)
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.arguments_schema)}
            for tool in request.tools
        ]
    return body


def _thinking(engine: EngineSpec) -> Frame:
    if engine.reasoning == "none":
        return {"thinking": {"type": "disabled"}}
    if _BUDGETED_MODEL.search(engine.model):
        return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS.get(engine.reasoning, _LARGEST_BUDGET)}}
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": engine.reasoning}}


class _CallIds:
    """Another engine's ids may repeat, or hold characters that this API refuses."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self.latest: dict[str, str] = {}

    def new(self, call_id: str) -> str:
        usable = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
        if not usable or usable in self._used:
            usable += f"_{len(self._used)}"
        self._used.add(usable)
        self.latest[call_id] = usable
        return usable


def _messages(request: Request) -> list[Frame]:
    wire: list[Frame] = []
    ids = _CallIds()
    for message in request.messages:
        role = "assistant" if message.role == ROLE_ASSISTANT else "user"
        if message.role == ROLE_ASSISTANT:
            blocks = list(_assistant_blocks(message, ids))
        elif message.role == ROLE_TOOL:
            blocks = [{"type": "tool_result", "tool_use_id": ids.latest[message.call_id], "content": message.text}]
        else:
            blocks = [{"type": "text", "text": message.text}]
        # The API refuses blank text, and wants all the results of one reply's calls in one message.
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        if wire and wire[-1]["role"] == role:
            wire[-1]["content"] += blocks
        elif blocks:
            wire.append({"role": role, "content": blocks})
    return wire


def _assistant_blocks(message: Message, ids: _CallIds) -> Iterator[Frame]:
    plain: list[Frame] = [{"type": "text"}, *({"type": "tool_use"} for _ in message.tool_calls)]
    blocks = frames_at(state_of(message), "blocks") or plain
    texts = split_text(message.text, [count_at(block, "length") for block in blocks if block["type"] == "text"])
    calls = iter(message.tool_calls)
    for block in blocks:
        if block["type"] == "text":
            yield {"type": "text", "text": next(texts)}
        elif block["type"] == "tool_use":
            call = next(calls)
            arguments = parse_frame(call.arguments.encode()) or {}
            yield {"type": "tool_use", "id": ids.new(call.call_id), "name": call.tool or "unnamed", "input": arguments}
        else:
            yield block


@asynccontextmanager
async def _send(server: Server, body: Frame) -> AsyncIterator[AsyncIterator[bytes]]:
    # The SDK adds the /v1 that other providers' addresses end in. With a key given, it looks for no login of its own.
    client = anthropic.AsyncAnthropic(
        base_url=server.url.removesuffix("/v1"),
        api_key=server.key or "none",
        http_client=server.transport,
        max_retries=0,
        timeout=TIMEOUT,
    )
    request = client.messages.with_streaming_response.create(
        model=body["model"], max_tokens=body["max_tokens"], messages=[], stream=True, extra_body=body
    )
    try:
        async with request as response:
            yield response.iter_bytes()
    except anthropic.APIStatusError as error:
        raise Refused(fault_in(error.body, error.status_code, error.response.headers)) from None
    except anthropic.APIConnectionError as error:
        raise NotAnswered(str(error)) from error.__cause__


WIRE = Wire(_body, _send, MessagesReply)
