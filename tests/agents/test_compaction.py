"""A conversation that outgrows its model's context goes on, and its record stays whole."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from supervisor_agents.drivers.compaction import plan
from supervisor_agents.drivers.compaction.view import as_sent
from supervisor_agents.scripted.script import Reply
from supervisor_kernel.sessions.rules import flaw_in_turn
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, ROLE_USER, Compaction, Message, ToolCall
from tests.support.jobs import CHECK, FIX
from tests.support.world import calling, eventually

TASK = "Rename frobnicate to twiddle, and keep the old name working."
ASKED_FOR_A_SUMMARY = "You summarise the record"
SUMMARY = Reply(when=ASKED_FOR_A_SUMMARY, text="THE SUMMARY", repeat=True, input_tokens=1000)
LONG = "A long thought about the work. " * 200


def summary_requests(world):
    return [each for each in world.model.requests if ASKED_FOR_A_SUMMARY in each.text]


def compactions(world):
    return [entry.compaction for entry in world.client.read_log(world.session) if entry.HasField("compaction")]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3000), max_size=3), min_size=1, max_size=12), st.integers(50, 3000))
def test_no_cut_parts_a_call_from_its_result(rounds, room):
    messages = [Message(role=ROLE_USER, text=TASK)]
    for number, sizes in enumerate(rounds):
        calls = [ToolCall(call_id=f"{number}-{at}") for at in range(len(sizes))]
        messages.append(Message(role=ROLE_ASSISTANT, text="Next.", tool_calls=calls))
        messages += [
            Message(role=ROLE_TOOL, call_id=call.call_id, text="x" * size)
            for call, size in zip(calls, sizes, strict=True)
        ]

    compaction = plan.without_old_output(messages, Compaction(), room)
    compaction.summarised_messages = plan.start_of_recent(messages, compaction, room)

    assert not flaw_in_turn(
        [each for each in as_sent(messages, compaction) if each.role in (ROLE_ASSISTANT, ROLE_TOOL)]
    )


def test_old_output_is_dropped_first_in_mid_turn_and_the_record_keeps_it(warm):
    warm.write({f"{number}.txt": f"file {number}\n" * 700 for number in range(5)})
    warm.model.context_tokens = 6000
    warm.model.play(*(calling("read_file", path=f"{number}.txt") for number in range(5)), "Read.")

    result = warm.chat(prompt=TASK)

    last = warm.model.requests[-1].text
    assert (result["text"], len(result["effects"]), summary_requests(warm)) == ("Read.", 5, [])
    assert "file 4" in last and "file 0" not in last and TASK in last
    assert [text for role, text in warm.messages() if role == "tool"] == [f"file {n}\n" * 700 for n in range(5)]


@pytest.mark.parametrize("provider", ["custom", "openai", "anthropic"])
def test_a_session_outlives_its_context_and_a_summary_is_billed_once(warm, provider):
    warm.model.context_tokens = 6000
    warm.model.play(SUMMARY, Reply(text=LONG, reasoning="Hm.", repeat=True))

    results = [warm.chat("--provider", provider, prompt=TASK if turn == 0 else f"Go on {turn}.") for turn in range(8)]

    summaries = summary_requests(warm)
    refused = [each for each in warm.model.requests if len(each.text) // 4 > 6000]
    assert len(refused) == 1, "the limit that it stated is kept to from then on"
    assert 1 <= len(summaries) <= 4
    assert sum(each["usage"]["input_tokens"] for each in results) == 8 * 100 + len(summaries) * 1000
    assert sum(each.is_under_way for each in compactions(warm)) == len(summaries)
    assert all(words in warm.model.requests[-1].text for words in (TASK, "THE SUMMARY", "Go on 7."))
    assert [text for role, text in warm.messages() if role == "assistant"] == [LONG] * 8


def test_a_known_limit_is_never_met(warm):
    warm.model.play(SUMMARY, *[calling("list_files", LONG)] * 6, "Done.")

    assert warm.chat("--context-window", "6000", prompt=TASK)["text"] == "Done."

    assert summary_requests(warm) and TASK in warm.model.requests[-1].text
    assert max(len(each.text) for each in warm.model.requests) // 4 < 6000


def test_a_refusal_that_names_no_limit_is_enough(warm):
    warm.model.play(SUMMARY, LONG, Reply(status=413, text="Too large."), "Fits.")
    warm.chat(prompt=TASK)

    assert warm.chat()["text"] == "Fits."
    assert LONG not in warm.model.requests[-1].text


def test_a_reply_that_fills_the_context_is_asked_for_again(warm):
    filled = Reply(text="Half a", truncated=True, input_tokens=4000, output_tokens=96)
    warm.model.play(SUMMARY, LONG * 2, filled, "Whole.")
    warm.chat(prompt=TASK)

    assert warm.chat()["text"] == "Whole."


def test_a_listed_models_truncated_reply_is_not_taken_for_the_size_of_its_context(warm):
    warm.model.play(SUMMARY, LONG * 2, Reply(text="Half a", truncated=True, input_tokens=4000, output_tokens=96))
    warm.chat("--model", "gpt-5", prompt=TASK)

    assert warm.chat("--model", "gpt-5", exit_code=1)["failure"] == "truncated"
    assert compactions(warm) == []


def test_a_model_that_thinks_away_a_summarys_limit_is_asked_again_without_one(warm):
    warm.model.play(Reply(when='"max_tokens"', reasoning="Let me think.", truncated=True, repeat=True), SUMMARY, LONG)
    warm.chat("--context-window", "6000", prompt=TASK)

    warm.chat("--context-window", "6000", prompt="/compact")

    assert ["max_tokens" in each.body for each in summary_requests(warm)] == [True, False]
    assert [each.is_under_way for each in compactions(warm)] == [True, True, False]


def test_a_request_that_cannot_fit_fails_at_once_and_spoils_nothing(warm):
    warm.model.context_tokens = 6000
    warm.model.play(Reply(text="Fine.", repeat=True))
    warm.chat()

    assert warm.chat(prompt=LONG * 5, exit_code=1)["failure"] == "context_overflow"
    assert (len(warm.model.requests), warm.chat()["text"]) == (2, "Fine.")


def test_one_long_first_message_does_not_end_a_session(warm):
    warm.model.context_tokens = 6000
    warm.model.play(SUMMARY, Reply(text="Fine.", repeat=True))
    warm.chat(prompt=LONG * 2)

    assert warm.chat(prompt=f"Now this. {LONG * 2}")["text"] == "Fine."


def test_by_hand_it_keeps_the_task_and_unknown_outcomes_word_for_word(world):
    world.model.play(SUMMARY, LONG, calling("terminal", command="touch deployed; sleep 600"), LONG, "After.")
    world.chat("--authority", "full", prompt=TASK)
    lost = world.start_chat()
    eventually((world.root / "deployed").exists)
    world.kill("tool-host")
    lost.finish(4)
    world.chat()
    before = world.messages()

    result = world.chat(prompt="/compact")

    assert (result["status"], result["usage"]["input_tokens"], world.messages()) == ("completed", 1000, before)
    world.client.stop_kernel()
    world.chat()
    sent = world.model.requests[-1].text
    (warning,) = (text for role, text in before if role == "supervisor")
    assert "outcome_unknown" in warning and json.dumps(warning)[1:-1] in sent
    assert TASK in sent and "THE SUMMARY" in sent and LONG not in sent


def test_a_summary_is_on_record_before_it_is_asked_for_and_outlasts_a_lost_turn(warm):
    warm.model.play(Reply(when=ASKED_FOR_A_SUMMARY, text="THE SUMMARY", hold=True), LONG * 3)
    warm.chat("--context-window", "6000")

    failing = warm.start_chat("--context-window", "6000")
    warm.model.wait_for_requests(2)
    assert [each.is_under_way for each in compactions(warm)] == [True]
    warm.model.play(SUMMARY, Reply(status=500), "Back.")
    warm.model.release()
    failing.finish(1)
    asked = len(summary_requests(warm))

    assert warm.chat("--context-window", "6000")["status"] == "completed"
    assert len(summary_requests(warm)) == asked and "THE SUMMARY" in warm.model.requests[-1].text


def test_a_job_whose_context_overflows_still_has_its_check_run(jobs):
    overflow = Reply(status=400, error_code="context_length_exceeded", repeat=True)
    jobs.world.model.play(FIX, overflow)

    job = jobs.world.json("run", *jobs.world.hosted, "--check", CHECK, "Fix.")

    assert (job["status"], job["check"]["exit_code"]) == ("verified", 0)
