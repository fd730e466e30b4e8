"""The hosted engine: our own loop over an OpenAI-compatible model.

It calls the model, has the kernel run the tools that the model asked for, and repeats until a reply asks for none. A
reply counts only if the server finished it: one that was cut short fails the turn, and none of its tools is run.
"""

import json
from collections.abc import Iterable

from supervisor_agents.drivers.agents_md import read_instructions
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.engines.hosted.chat_stream import ChatReply
from supervisor_agents.engines.hosted.model_client import ModelClient
from supervisor_agents.frames import Frame, dig, parse_frame, to_text
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, AgentIdentity, FailureKind, Manifest, Message


async def run(turn: Turn) -> None:
    await turn.identify(AgentIdentity(name="agent-supervisor", version=__version__))
    client = ModelClient(turn)
    body = _request_body(turn.manifest, await read_instructions(turn))
    _append_messages(body["messages"], [*turn.history, *turn.start.input])
    most_calls = turn.start.options.max_model_calls or limits.MODEL_CALLS_PER_TURN
    for _ in range(most_calls):
        reply = await _call_model(turn, client, body)
        calls = reply.calls()
        state = to_text(reply.state()).encode() if reply.state() else b""
        message = turn.end_message(calls, reasoning="".join(reply.reasoning), engine_state=state)
        if not calls:
            return
        answers = [turn.call_tool(call) for call in calls]
        results = [
            Message(role=ROLE_TOOL, call_id=call.call_id, text=(await answer).text)
            for call, answer in zip(calls, answers, strict=True)
        ]
        for result in results:
            turn.add_message(result)
        _append_messages(body["messages"], [message, *results])
    raise TurnFailed(
        f"The turn reached its limit of {most_calls} model calls. Ask for less at once, or raise --max-model-calls.",
        FailureKind.FAILURE_KIND_LIMIT_EXCEEDED,
    )


async def _call_model(turn: Turn, client: ModelClient, body: Frame) -> ChatReply:
    engine, reply = turn.manifest.engine, ChatReply()

    def take(chunk: Frame) -> None:
        text, reasoning, added_to_call = reply.take(chunk)
        turn.think(reasoning)
        turn.say(text)
        if added_to_call:
            turn.note_progress()

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": engine.provider,
        "gen_ai.request.model": engine.model,
    }
    with tracing.span(f"chat {engine.model}", attributes) as span_attributes:
        try:
            marked_end = await client.stream(body, take)
        finally:
            turn.add_usage(reply.usage)
            span_attributes["gen_ai.usage.input_tokens"] = reply.usage.input_tokens
            span_attributes["gen_ai.usage.output_tokens"] = reply.usage.output_tokens

    if reply.finish_reason == "length":
        message = "The reply was truncated at the model's output limit. Ask for less at once."
        raise TurnFailed(message, FailureKind.FAILURE_KIND_TRUNCATED)
    if reply.finish_reason == "content_filter":
        raise TurnFailed("The provider stopped the reply (content_filter).")
    # The second is DeepSeek's word for an overload.
    if reply.finish_reason in ("error", "insufficient_system_resource"):
        raise TurnFailed(f"The provider stopped the reply ({reply.finish_reason}).", FailureKind.FAILURE_KIND_OUTAGE)
    if not reply.finish_reason and not marked_end:
        message = "The reply was truncated: the provider closed the stream before its end. Try again."
        raise TurnFailed(message, FailureKind.FAILURE_KIND_OUTAGE)
    return reply


def _request_body(manifest: Manifest, instructions: str) -> Frame:
    system_prompt = "\n\n".join(filter(None, [manifest.system_prompt, instructions]))
    body: Frame = {
        "model": manifest.engine.model,
        "messages": [{"role": "system", "content": system_prompt}],
        "stream_options": {"include_usage": True},
    }
    if manifest.engine.reasoning:
        body["reasoning_effort"] = manifest.engine.reasoning
    if manifest.tools:
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.arguments_schema)}
            for tool in manifest.tools
        ]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def _append_messages(wire: list[Frame], messages: Iterable[Message]) -> None:
    for message in messages:
        if message.role == ROLE_TOOL:
            wire.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
        elif message.role == ROLE_ASSISTANT:
            wire.append(_assistant_message(message))
        elif wire[-1]["role"] == "user":
            # Many chat templates refuse two user messages in a row.
            wire[-1]["content"] += f"\n\n{message.text}"
        else:
            wire.append({"role": "user", "content": message.text})


def _assistant_message(message: Message) -> Frame:
    state = parse_frame(message.engine_state) or {}
    wire: Frame = {"role": "assistant", "content": message.text or None}
    if message.reasoning and "reasoning_key" in state:
        wire[state["reasoning_key"]] = message.reasoning
    if "reasoning_details" in state:
        wire["reasoning_details"] = state["reasoning_details"]
    for call in message.tool_calls:
        # Servers that parse the history refuse malformed arguments, which would spoil the session for good.
        arguments = call.arguments if parse_frame(call.arguments.encode()) is not None else "{}"
        sent = {
            "id": call.call_id,
            "type": "function",
            "function": {"name": call.tool or "unnamed", "arguments": arguments},
        }
        if extra := dig(state, "extra_content", call.call_id):
            sent["extra_content"] = extra
        wire.setdefault("tool_calls", []).append(sent)
    return wire
