"""Each provider's wire format, checked against the types of its own SDK."""

import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from supervisor_agents.drivers.models.chat_stream import ChatReply
from supervisor_agents.drivers.models.wire import Request, wire_of
from supervisor_agents.engines.hosted import silent_limits
from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, ROLE_USER, EngineSpec, Message, ToolCall, Usage
from tests.support.world import KEY

LOOKING = Reply(reasoning="First, look.", text="Looking.", calls=[Call(tool="list_files"), Call(tool="list_files")])


def on(world, provider, model="scripted", *more):
    return ["--provider", provider, *world.hosted[:2], "--api-key-env", "MODEL_KEY", "--model", model, *more]


def check_against(sdk_type, body):
    """The SDK's lists are validated lazily, so they are walked."""

    def walk(value):
        if not isinstance(value, str | int | float | None):
            for each in value.values() if isinstance(value, dict) else value:
                walk(each)

    adapter = TypeAdapter(sdk_type)
    walk(adapter.validate_python(body))
    assert set(body) <= set(sdk_type.__annotations__)


def test_openai_gets_the_responses_api_without_state_and_its_reasoning_back(warm):
    warm.model.play(LOOKING, "Seen.", "Again.")

    result = warm.chat(engine=on(warm, "openai", "scripted", "--reasoning", "high"))
    warm.chat(engine=[])

    assert (result["text"], [each["status"] for each in result["effects"]]) == ("Seen.", ["succeeded"] * 2)
    first, second, third = warm.model.requests
    assert (first.path, first.body["store"], first.body["reasoning"]) == ("/v1/responses", False, {"effort": "high"})
    assert {tool["strict"] for tool in first.body["tools"]} == {False}
    kinds = [item.get("type") for item in second.body["input"]]
    assert kinds == [None, "reasoning", "message", *["function_call"] * 2, *["function_call_output"] * 2]
    assert second.body["input"][1]["encrypted_content"] == "encrypted-1"
    assert third.body["input"][:7] == second.body["input"]
    check_against(ResponseCreateParamsStreaming, third.body)


def test_a_session_keeps_the_api_that_it_began_with(warm):
    warm.model.play("One.", "Two.")
    warm.chat(engine=on(warm, "openai", "scripted", "--api", "chat"))
    warm.chat(engine=on(warm, "openai"))

    assert [each.path for each in warm.model.requests] == ["/v1/chat/completions"] * 2
    assert "frozen as 'chat'" in warm.refusal("chat", "--session", warm.session, "--api", "responses", "go")
    assert "no chat API" in warm.refusal("chat", *on(warm, "anthropic", "m", "--api", "chat"), "go")


def test_anthropic_gets_cache_marks_and_its_thinking_back_until_what_led_to_it_changes(warm):
    warm.model.play(LOOKING.model_copy(update={"cached_tokens": 60}), "Seen.", "Again.", "Once more.")

    result = warm.chat(engine=on(warm, "anthropic", "scripted", "--reasoning", "high"))
    warm.chat(engine=[])
    warm.write({"AGENTS.md": "Be brief."})
    warm.chat(engine=[])

    assert (result["usage"]["input_tokens"], result["usage"]["cached_input_tokens"]) == (200, 60)
    first, second, third, fourth = warm.model.requests
    assert (first.path, first.headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")
    assert first.body["cache_control"] == first.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert (first.body["thinking"]["type"], first.body["output_config"]) == ("adaptive", {"effort": "high"})
    _, said, results = second.body["messages"]
    assert said["content"][0] == {"type": "thinking", "thinking": "First, look.", "signature": "signed-1"}
    assert [block["tool_use_id"] for block in results["content"]] == [block["id"] for block in said["content"][2:]]
    assert third.body["messages"][:3] == second.body["messages"]
    assert fourth.body["messages"][1]["content"] == said["content"][1:]
    check_against(MessageCreateParamsStreaming, third.body)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_faults_mean_the_same_in_every_format(warm, provider):
    faults = [
        (Reply(text="Partial", stream_error="Fell over", stream_status=529), "outage"),
        (Reply(text="Partial", calls=[Call(tool="list_files")], truncated=True), "truncated"),
        (Reply(text="Partial", drop=True), "outage"),
        (Reply(events=[{"type": "ping"}, "data: [DONE]"]), "outage"),
        (Reply(status=401), "authentication"),
        (Reply(status=402), "out_of_credit"),
    ]
    for count, (reply, failure) in enumerate(faults, start=1):
        warm.model.play(reply)
        result = warm.chat(engine=on(warm, provider), exit_code=1)
        assert (result["failure"], result["effects"], len(warm.model.requests)) == (failure, [], count)


def test_another_engines_history_is_made_acceptable_to_anthropic():
    def round_of(text):
        call = ToolCall(call_id="call:0", tool="list_files", arguments="{broken")
        return [Message(role=ROLE_ASSISTANT, text=text, tool_calls=[call]), Message(role=ROLE_TOOL, call_id="call:0")]

    engine = EngineSpec(api="messages", model="claude-haiku-4-5", reasoning="low")
    body = wire_of(engine).body(
        Request(engine, "", [Message(role=ROLE_USER, text="Go."), *round_of(" "), *round_of("")])
    )

    blocks = [block for message in body["messages"][1:] for block in message["content"]]
    assert [block.get("id") or block["tool_use_id"] for block in blocks] == ["call_0"] * 2 + ["call_0_1"] * 2
    assert body["thinking"] == {"type": "enabled", "budget_tokens": 4000}


def taken(*deltas, usage=None):
    reply = ChatReply()
    for delta in deltas:
        reply.take({"choices": [{"delta": delta}]})
    reply.take({"usage": usage})
    return reply


def test_openrouters_fragments_of_reasoning_are_joined():
    def detail(**fields):
        return {"reasoning_details": [{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0} | fields]}

    reply = taken(
        *(detail(text="One "), detail(text="block."), detail(text="", signature="s1")),
        *(detail(text="Two.", signature=""), detail(signature="s2"), detail(type="reasoning.encrypted", data="x")),
    )

    found = [(each.get("text"), each.get("signature")) for each in reply.state()["reasoning_details"]]
    assert found == [("One block.", "s1"), ("Two.", "s2"), (None, None)]


def test_deepseeks_empty_reasoning_goes_back_empty():
    reply = taken({"reasoning_content": "", "tool_calls": [{"id": "1", "function": {"name": "list_files"}}]})
    message = Message(role=ROLE_ASSISTANT, tool_calls=reply.calls(), engine_state=json.dumps(reply.state()).encode())

    assert wire_of(EngineSpec()).body(Request(EngineSpec(), "", [message]))["messages"][1]["reasoning_content"] == ""


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, Usage(cost_microusd=500_000)),
        (
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            Usage(cost_microusd=2_100_000),
        ),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, Usage(cost_microusd=500_000)),
        ({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 99}, Usage(input_tokens=10, output_tokens=89)),
        ({"prompt_tokens": 10, "prompt_cache_hit_tokens": 8}, Usage(input_tokens=10, cached_input_tokens=8)),
    ],
    ids=["own key", "own key and a fee", "credits", "Gemini's thinking", "DeepSeek's cache"],
)
def test_all_that_is_billed_is_counted(usage, expected):
    assert taken(usage=usage).usage == expected


@pytest.mark.parametrize(("model", "marks"), [("anthropic/claude-sonnet-5", 2), ("deepseek/deepseek-chat", 0)])
def test_only_anthropics_models_are_marked_for_caching_through_openrouter(model, marks):
    engine = EngineSpec(provider="openrouter", model=model)
    messages = [Message(role=ROLE_USER, text="Go."), Message(role=ROLE_TOOL, text="Output.")]

    assert json.dumps(wire_of(engine).body(Request(engine, "Be good.", messages))).count("cache_control") == marks


@pytest.mark.parametrize(
    ("text", "read", "is_cut"),
    [
        ("word " * 5000, 4096, True),
        ("some longer words " * 1800, 4095, True),
        ("word " * 9000, 3100, True),
        ("word " * 4000, 4010, False),
        (" " * 90_000, 3000, False),
    ],
    ids=["cut", "cut at the limit", "messages dropped", "whole", "few tokens"],
)
def test_a_prompt_that_the_server_cut_is_noticed(text, read, is_cut):
    request = Request(EngineSpec(provider="custom"), "", [Message(role=ROLE_USER, text=text)])

    assert bool(silent_limits.cut_prompt(request, Usage(input_tokens=read))) == is_cut


def test_the_cut_is_named_with_its_cure(warm):
    warm.model.play(Reply(text="What?", input_tokens=4096))

    said = warm.start_chat(prompt="word " * 9000).finish().stderr

    assert "read only 4,096" in said and "OLLAMA_CONTEXT_LENGTH" in said and "--context-window 4096" in said
