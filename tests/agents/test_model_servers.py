"""What OpenAI-compatible servers really do, and the right result for each."""

import socket

import pytest

from supervisor_agents.drivers.models.chat_stream import ChatReply
from supervisor_agents.scripted.script import Call, Reply
from tests.support.world import calling, tool_results


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def fragment(name=None, arguments=None, **outer):
    return outer | {"function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("a", '{"x"', index=0, id="1"), fragment("b", "{}", index=1, id="2"), fragment(None, ": 1}", index=0)],
        [fragment("a", '{"x"', id="1"), fragment(None, ": 1}"), fragment("b", "{}", id="2")],
        [fragment("a", '{"x"'), fragment(None, ": 1}"), fragment("b", "{}")],
        [fragment("a", '{"x": 1}', index=0, id="1"), fragment("b", "{}", index=0, id="2")],
        [fragment("a", '{"x"', id="1"), fragment("a", ": 1}", id="1"), fragment("b", "{}", id="2")],
        [fragment("a", '{"x"', index=0, id="1"), fragment("", ": 1}", index=0, id="9"), fragment("b", "{}", index=1)],
        [fragment("a", {"x": 1}, index=0, id="same"), fragment("b", {}, index=1, id="same")],
        [fragment("a", '{"x": 1}', id="same"), fragment("b", "{}", id="same")],
    ],
    ids=["interleaved", "no index", "no index or id", "all index 0", "name repeated", "new ids", "objects", "one id"],
)
def test_tool_call_fragments_give_the_same_calls_in_any_form(fragments):
    reply = ChatReply()
    for each in fragments:
        reply.take(chunk(tool_calls=[each]))

    calls = reply.calls()

    assert [(call.tool, call.arguments) for call in calls] == [("a", '{"x": 1}'), ("b", "{}")]
    assert len({call.call_id for call in calls} - {""}) == 2


def test_each_fault_fails_plainly_commits_nothing_and_is_not_retried(warm):
    overflow = {"error": {"code": "context_length_exceeded", "message": "Too long."}}
    no_quota = {"error": {"code": "insufficient_quota", "message": "Pay up."}}
    faults = [
        (Reply(text="Partial", stream_error="Upstream fell over"), "outage", "Upstream fell over"),
        (Reply(text="Partial", hold=True), "idle", "produced nothing for 2s"),
        (Reply(text="Partial", truncated=True), "truncated", "output limit"),
        (Reply(events=[chunk(content="Partial")]), "outage", "closed the stream"),
        (Reply(text="Partial", drop=True), "outage", "broke in mid-reply"),
        (Reply(text="Partial", stream_error="Slow down", stream_status=429), "rate_limited", "Slow down"),
        (Reply(events=["<html>Welcome</html>"]), "protocol", "Welcome"),
        (Reply(status=401, text="Bad key"), "authentication", "Check the key in MODEL_KEY"),
        (Reply(status=500, text="Oops"), "outage", "500: Oops"),
        (Reply(status=400, body=overflow), "context_overflow", "context"),
        (Reply(status=429, body=no_quota), "out_of_credit", "Pay up"),
        (Reply(status=429, headers={"Retry-After": "3600"}), "rate_limited", "3600 s"),
    ]
    for count, (reply, failure, words) in enumerate(faults, start=1):
        warm.model.play(reply)
        result = warm.chat(*(["--idle-timeout", "2"] if reply.hold else []), exit_code=1)
        assert (result["status"], result["failure"], result["text"]) == ("failed", failure, "")
        assert words in result["error"]
        assert len(warm.model.requests) == count

    warm.model.play("Still here.")
    warm.chat()
    assert warm.messages() == [("user", "go"), ("assistant", "Still here.")]


def test_an_unreachable_provider_is_named(warm):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        result = warm.chat(engine=["--base-url", url, "--model", "m"], exit_code=1)

    assert result["failure"] == "unreachable"
    assert url in result["error"]


def test_a_rate_limit_before_any_output_is_retried_visibly_and_not_for_ever(warm):
    limited = Reply(status=429, headers={"Retry-After": "0"})
    warm.model.play(limited, "Through.", *[limited] * 10)

    chat = warm.start_chat().finish()
    assert chat.json["text"] == "Through."
    assert "429. Retry 1 of 3" in chat.stderr

    assert warm.chat(exit_code=1)["failure"] == "rate_limited"
    assert len(warm.model.requests) == 2 + 4


def test_reasoning_goes_back_unchanged_in_this_turn_and_the_next(warm):
    warm.model.play(Reply(reasoning="First, look.\n", calls=[Call(tool="list_files")]), "Seen.", "Again.")

    warm.chat()
    warm.chat()

    assert [each.body["messages"][2]["reasoning_content"] for each in warm.model.requests[1:]] == ["First, look.\n"] * 2


def test_a_model_that_never_stops_meets_the_cap(warm):
    warm.model.play(Reply(calls=[Call(tool="list_files")], repeat=True))

    result = warm.chat("--max-model-calls", "3", exit_code=1)

    assert "limit of 3 model calls" in result["error"]
    assert (len(warm.model.requests), result["usage"]["input_tokens"]) == (3, 300)


def test_replies_that_skip_the_finish_reason_or_the_stream_are_whole(warm):
    whole = {"choices": [{"message": {"content": "Unstreamed."}}], "usage": {"prompt_tokens": 7}}
    warm.model.play(Reply(events=[chunk(content="Line\u2028break"), "data:[DONE]\r"]), Reply(body=whole))

    assert warm.chat()["text"] == "Line\u2028break"
    assert warm.chat()["text"] == "Unstreamed."


def test_text_that_protobuf_would_refuse_still_completes_the_turn(warm):
    warm.write({"latin.txt": b"caf\xe9\n", "bad\udcff.txt": "x"})
    raw = 'data: {"choices": [{"delta": {"content": "raw \udcff"}, "finish_reason": "stop"}]}'
    warm.model.play(
        calling("read_file", "lone \ud800 nul \0", path="latin.txt"),
        calling("list_files"),
        calling("read_file", path="\ud800"),
        Reply(events=[raw]),
    )

    result = warm.chat(prompt="bytes \udcfe")

    assert result["text"] == "raw \ufffd"
    assert tool_results(warm.model.requests[2]) == ["caf\ufffd\n", "bad\\xff.txt\nlatin.txt\nnotes.txt"]
    assert warm.messages()[:2] == [("user", "bytes \\udcfe"), ("assistant", "lone \\ud800 nul \0")]
