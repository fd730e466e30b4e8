"""Chat Completions, which OpenRouter and nearly every local server speak."""

import functools
import json

from supervisor_agents.drivers.models.chat_stream import ChatReply
from supervisor_agents.drivers.models.sending import post
from supervisor_agents.drivers.models.wire import Request, Wire, state_of, valid_arguments
from supervisor_agents.frames import Frame, dig
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, Message

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


def _body(request: Request) -> Frame:
    engine = request.engine
    body: Frame = {"model": engine.model, "messages": _messages(request), "stream_options": {"include_usage": True}}
    if engine.reasoning:
        body["reasoning_effort"] = engine.reasoning
    if request.max_output_tokens:
        # OpenAI's reasoning models refuse the older name, which is the only one that many other servers know.
        body["max_completion_tokens" if engine.provider == "openai" else "max_tokens"] = request.max_output_tokens
    if request.tools:
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.arguments_schema)}
            for tool in request.tools
        ]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    if engine.provider == "openrouter" and engine.model.lstrip("~").startswith("anthropic/"):
        # Anthropic caches only what is marked. The first mark serves other sessions, and the last the next call.
        for message in (body["messages"][0], body["messages"][-1]):
            if isinstance(message["content"], str) and message["content"]:
                message["content"] = [{"type": "text", "text": message["content"], **_CACHE_MARK}]
    return body


def _messages(request: Request) -> list[Frame]:
    wire: list[Frame] = [{"role": "system", "content": request.instructions}]
    for message in request.messages:
        if message.role == ROLE_TOOL:
            wire.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
        elif message.role == ROLE_ASSISTANT:
            wire.append(_assistant_message(message))
        elif wire[-1]["role"] == "user":
            # Many chat templates refuse two user messages in a row.
            wire[-1]["content"] += f"\n\n{message.text}"
        else:
            wire.append({"role": "user", "content": message.text})
    return wire


def _assistant_message(message: Message) -> Frame:
    state = state_of(message)
    wire: Frame = {"role": "assistant", "content": message.text or None}
    # Even if it is empty: DeepSeek refuses a tool call that comes back without it.
    if "reasoning_key" in state:
        wire[state["reasoning_key"]] = message.reasoning
    if "reasoning_details" in state:
        wire["reasoning_details"] = state["reasoning_details"]
    for call in message.tool_calls:
        function = {"name": call.tool or "unnamed", "arguments": valid_arguments(call)}
        sent = {"id": call.call_id, "type": "function", "function": function}
        if extra := dig(state, "extra_content", call.call_id):
            sent["extra_content"] = extra
        wire.setdefault("tool_calls", []).append(sent)
    return wire


WIRE = Wire(_body, functools.partial(post, "/chat/completions"), ChatReply)
