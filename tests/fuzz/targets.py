"""The parsers that are ours. Each target takes a fuzzer's choices, and raises if a parser crashes or gets it wrong."""

import asyncio
import json
import re
from contextlib import suppress
from urllib.parse import urlsplit

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.acp import agent as acp_agent
from supervisor_agents.drivers.acp import client as acp
from supervisor_agents.drivers.models import chat_stream, messages_stream, responses
from supervisor_agents.drivers.models.wire import Request, wire_of
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.files.diffs import unified_diff
from supervisor_agents.frames import parse_frame, to_text
from supervisor_agents.harnesses.entries import Conversation
from supervisor_agents.harnesses.turns import turns
from supervisor_agents.proof import diffs
from supervisor_agents.sandbox import proxy
from supervisor_agents.sandbox.hosts import Hosts
from supervisor_agents.scripted import dialects
from supervisor_agents.scripted.script import Call, Reply
from supervisor_agents.vendors.claude import engine as claude
from supervisor_agents.vendors.claude import harness as claude_transcripts
from supervisor_agents.vendors.codex import engine as codex
from supervisor_agents.vendors.codex import harness as codex_transcripts
from supervisor_agents.vendors.grok import harness as grok_transcripts
from supervisor_agents.vendors.opencode import harness as opencode_transcripts
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, EngineSpec, Environment, Message
from supervisor_proto.v1.engine_pb2 import Start
from tests.fuzz.choices import words_of
from tests.fuzz.git_diffs import LINES, applied, git_diffs
from tests.support import transcripts

REPLY = Reply(text="Some words.", reasoning="A thought.", calls=[Call(tool="read_file", arguments={"path": "a"})])
STREAMS = {
    api: [each for each in stream(REPLY, 1, "m") if isinstance(each, dict)]
    for api, stream in [
        ("chat", dialects.chat_completions),
        ("responses", dialects.responses),
        ("messages", dialects.messages),
    ]
}
TOOL_USE = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
CLAUDE_FRAMES = [
    *({"type": "stream_event", "event": each} for each in STREAMS["messages"]),
    {"type": "assistant", "message": {"model": "m", "content": [TOOL_USE, {"type": "text", "text": "Hi."}]}},
    {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"text": "x"}]}]}},
    {"type": "system", "subtype": "api_retry", "attempt": 1, "retry_delay_ms": 5, "error_status": 529, "error": "busy"},
    {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1}},
]
CODEX_FRAMES = [
    {"method": "item/agentMessage/delta", "params": {"itemId": "1", "delta": "Hi."}},
    {"method": "item/completed", "params": {"item": {"type": "commandExecution", "id": "1", "command": "ls"}}},
    {"method": "thread/tokenUsage/updated", "params": {"turnId": "", "tokenUsage": {"last": {"inputTokens": 5}}}},
    {
        "method": "account/rateLimits/updated",
        "params": {"rateLimits": {"primary": {"usedPercent": 100, "resetsAt": 1}}},
    },
    {"method": "error", "params": {"willRetry": True, "error": {"message": "busy", "codexErrorInfo": {"a": {}}}}},
]
ACP_UPDATES = [
    {"sessionUpdate": "agent_message_chunk", "content": {"text": "Hi."}, "_meta": {"usage": {"inputTokens": 5}}},
    {"sessionUpdate": "tool_call", "toolCallId": "1", "kind": "edit", "rawInput": {}, "content": [{"content": {}}]},
    {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": 0.5}},
]
RECORDS = [
    *(transcripts.typed("Go."), transcripts.said("Done."), transcripts.called("Bash"), transcripts.returned()),
    transcripts.rollout_message("user", "Go."),
    transcripts.rollout("event_msg", type="turn_aborted"),
    transcripts.rollout("response_item", type="function_call", name="shell", call_id="1", arguments="{}"),
]


def frames(choices, samples, *modules):
    return [frame for frame in map(parse_frame, choices.lines(samples, words_of(*modules))) if frame is not None]


def model_replies(choices):
    """Whatever a server sends, the message that is stored can be sent back."""
    engine = EngineSpec(api=choices.one_of(list(STREAMS)), model="m")
    wire, words = wire_of(engine), words_of(chat_stream, responses, messages_stream)
    reply, text = wire.new_reply(), ""
    for sample in STREAMS[engine.api]:
        event = parse_frame(json.dumps(choices.spoilt(sample, words)).encode()) or {}
        if error := reply.error_in(event):
            faults.fault_in(error).failure("It failed")
        text += reply.take(event).text
    message = Message(role=ROLE_ASSISTANT, text=text, tool_calls=reply.calls())
    message.engine_state = to_text(reply.state()).encode()
    json.loads(to_text(wire.body(Request(engine, "", [message]))))


def agent_frames(choices):
    async def play():
        turn = Turn(Start(environment=Environment(variables={"HOME": b"/nonexistent"})), [])
        turn.is_identified = True
        match choices.below(3):
            case 0:
                conversation = claude._Conversation(turn, "1", "")
                for frame in frames(choices, CLAUDE_FRAMES, claude):
                    conversation._take(frame)
                    conversation._take_result(frame | {"subtype": choices.one_of(["success", "success", "error"])})
            case 1:
                client = codex._Client(turn)
                for frame in frames(choices, CODEX_FRAMES, codex):
                    client.on_notification(str(frame.get("method")), frame.get("params"))
            case 2:
                client = acp._Client(turn, acp_agent.AcpAgent(turn))
                for frame in frames(choices, ACP_UPDATES, acp, acp_agent):
                    client.on_notification("session/update", {"update": frame})

    with suppress(TurnFailed):
        asyncio.run(play())


def transcript_records(choices):
    harness = choices.one_of([claude_transcripts, codex_transcripts, grok_transcripts, opencode_transcripts])
    records = frames(choices, RECORDS, harness)
    if harness is opencode_transcripts:
        message = {"role": choices.one_of(["user", "assistant"])} | (records[0] if records else {})
        entries = list(harness.parse("id", 0, message, records[1:]))
    else:
        entries = [entry for record in records for entry in harness.parse(record)]
    Conversation(entries).doing(0)
    for stop, _ in turns(entries):
        stop.SerializeToString()


def patches(choices):
    """A diff that is shown for approval applies, and no file's text can pass for the start of another file's diff."""
    before, after = choices.text(LINES, 30), choices.text(LINES, 30)
    patch = unified_diff("x", before, after) + "\n"
    section = f"diff --git a/x b/x\nindex {'1' * 40}..{'2' * 40}\n{patch}".encode()
    (only,) = filter(None, diffs._SECTION.split(section))
    assert applied(diffs._hunks(only).decode(), before) == after


TARGET_PARTS = [
    "http://",
    "https://",
    "allowed.test",
    "other.test",
    ":",
    "443",
    "80",
    "0",
    "99999",
    "@",
    "\\",
    "/",
    ".",
]
TARGET_PARTS += ["[", "]", "::1", "#", "?", "%40", " ", "\t", "\xe9", "ALLOWED.TEST", "-"]


def proxy_requests(choices):
    """A request is let through only if its whole authority is the allowed host. Nothing is connected to."""
    method = choices.one_of(["CONNECT", "GET", "get"])
    with suppress(proxy._Answer):
        _, target, _, host, port = proxy._parse(f"{method} {choices.text(TARGET_PARTS, 6)} HTTP/1.1")
        if Hosts([], ["allowed.test"], []).allows(host, port):
            authority = urlsplit(f"//{target}" if method == "CONNECT" else target).netloc
            assert re.fullmatch(r"allowed\.test\.?(:0*(80|443)?)?", authority.lower()), authority


TARGETS = {
    each.__name__: each
    for each in (model_replies, agent_frames, transcript_records, patches, git_diffs, proxy_requests)
}
