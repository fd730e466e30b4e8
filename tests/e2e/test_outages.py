"""Each engine in a job's turn: it rides out a blip, and otherwise ends soon, saying what kind of trouble it met."""

import time

import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import FailureKind
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED
from tests.support import real_agents
from tests.support.turns import start_unattended, unattended
from tests.support.world import calling

AT_ONCE = {"retry-after": "0"}
IN_STREAM_429 = Reply(text="Half", stream_error="Slow down", stream_status=429)
NO_CREDIT = Reply(status=429, error_code="insufficient_quota")
# What the model answers, and the kind that it comes to.
TROUBLES = {
    "": [(Reply(status=502, headers=AT_ONCE), "outage"), (Reply(status=404), "unreachable")],
    "claude": [
        (Reply(text="Half", drop=True), "outage"),
        (IN_STREAM_429, "rate_limited"),
        (Reply(status=400, text="Your credit balance is too low to access the Anthropic API."), "out_of_credit"),
        (Reply(status=404), "unreachable"),
    ],
    "codex": [(Reply(status=503), "outage"), (NO_CREDIT, "out_of_credit")],
    "opencode": [(Reply(status=402, text="Hm"), "out_of_credit")],
}


def set_up(world, agent):
    if agent:
        getattr(real_agents, agent)(world)


def outcome(attempt):
    return word(FailureKind, attempt.failure), attempt.nothing_at_address


@pytest.mark.parametrize("agent", TROUBLES, ids=lambda agent: agent or "hosted")
@pytest.mark.slow_for("opencode")
def test_a_blip_is_ridden_out_and_lasting_trouble_is_named(warm, agent):
    set_up(warm, agent)
    warm.model.play(Reply(status=500, headers=AT_ONCE), "The API was overloaded, and out of credits.")

    assert unattended(warm, agent).status == ATTEMPT_STATUS_COMPLETED

    for reply, kind in TROUBLES[agent]:
        with warm.model.failing(reply):
            assert outcome(unattended(warm, agent)) == (kind, reply.status == 404)
    warm.model.go_down()
    assert outcome(unattended(warm, agent)) == ("unreachable", True)
    assert warm.attempt_processes() == []


@pytest.mark.parametrize(("agent", "wait_s"), [("", 50), ("claude", 50), ("opencode", 3600)])
@pytest.mark.slow_for("opencode")
def test_a_long_wait_that_the_provider_asks_for_is_handed_to_the_caller(warm, agent, wait_s):
    set_up(warm, agent)
    warm.model.play(Reply(status=429, headers={"retry-after": str(wait_s)}))
    before_s = time.time()

    attempt = unattended(warm, agent)

    assert outcome(attempt) == ("rate_limited", False)
    assert attempt.retry_at_ms // 1000 >= int(before_s) + wait_s
    assert len(warm.model.requests) == 1


def test_codex_is_not_left_to_sit_out_a_long_wait(warm):
    real_agents.codex(warm)
    warm.model.play(Reply(status=429, headers={"retry-after": "3600"}))

    assert outcome(unattended(warm, "codex")) == ("rate_limited", False)


def test_a_hosted_turn_keeps_its_work_through_a_restart_of_its_server(warm):
    waiting = "until [ -e ../down ]; do sleep 0.05; done"
    warm.model.play(calling("terminal", command=waiting), "Done.")

    turn = start_unattended(warm, "", allow_exactly=[waiting])
    for entry in turn:
        if entry.HasField("effect") and not (warm.folder / "down").exists():
            warm.model.go_down()
            (warm.folder / "down").touch()
        if "cannot be reached" in entry.notice:
            warm.model.come_back()

    assert turn.wait().status == ATTEMPT_STATUS_COMPLETED
    assert len(warm.model.requests) == 2


@pytest.mark.slow
def test_qwen_says_only_that_it_could_not_connect_so_the_address_is_tried(warm):
    real_agents.qwen(warm)
    warm.model.go_down()

    assert outcome(unattended(warm, "qwen")) == ("unreachable", True)
