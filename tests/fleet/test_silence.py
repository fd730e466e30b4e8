"""Stalls, and the one way in which a lane is ever signalled."""

import json
import signal
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from supervisor_kernel.lanes import rules
from supervisor_proto.runtime.records import board
from supervisor_proto.v1.lanes_pb2 import Lane, SilenceBudgets
from supervisor_proto.v1.observer_pb2 import ACTIVITY_SOURCE_TRANSCRIPT, AgentDoing, LaneObservation
from tests.support.fleet import kill
from tests.support.terminal import Terminal
from tests.support.world import eventually, is_running

IMPATIENT = {"AGENT_SWITCHBOARD_STALL_AFTER": "0.5"}
REAPER = {"AGENT_SWITCHBOARD_REAPER": "1"}
MINUTE = 60_000


@pytest.mark.parametrize(
    ("seen", "silent_ms", "state"),
    [
        ({}, 89_000, board.RUNNING),
        ({}, 90_000, board.STALLED),
        ({"source": 0}, 600 * MINUTE, board.RUNNING),
        ({"doing": AgentDoing(open_tool=True)}, 10 * MINUTE, board.WORKING_TOOL),
        ({"doing": AgentDoing(open_tool=True)}, 30 * MINUTE, board.STALLED),
        ({"doing": AgentDoing(open_model_call=True)}, 10 * MINUTE, board.RUNNING),
        ({"doing": AgentDoing(open_tool=True, waiting_input=True)}, 600 * MINUTE, board.WAITING_INPUT),
        ({"interactive": True}, 4 * MINUTE, board.RUNNING),
        ({"interactive": True}, 600 * MINUTE, board.QUIET),
    ],
)
def test_silence_is_judged_by_what_the_lane_is_known_to_be_doing(seen, silent_ms, state):
    lane = Lane(seen=LaneObservation(**{"source": ACTIVITY_SOURCE_TRANSCRIPT, **seen}), progress_awake_ms=5)
    # An hour's sleep moves the time of day, and not the clock that silence is measured on.
    lane.seen.activity_ms = lane.started_ms = int(time.time() * 1000) - 60 * MINUTE

    assert rules.while_alive(lane, 5 + silent_ms, rules.budgets_of(lane, SilenceBudgets())).state == state


anything = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)
records = st.fixed_dictionaries(
    {"run_id": st.just("run") | anything},
    optional=dict.fromkeys(["exit_code", "signal", "ended_ms"], st.integers(0, 127) | anything),
)


@given(st.binary() | (records | anything).map(lambda value: json.dumps(value).encode()))
def test_any_exit_record_ends_the_lane_and_only_a_whole_one_gives_a_code(record):
    finding = rules.once_gone(Lane(run_id="run"), record)

    assert finding.state in board.TERMINAL
    assert (finding.exit_code is None) == (finding.state == board.CORRUPT)
    assert finding.exit_code is None or finding.exit_code == json.loads(record)["exit_code"]


def test_spinning_stalls_and_output_is_progress(fleet):
    fleet.detach("talker", "while :; do echo tick; sleep 0.05; done", env={"AGENT_SWITCHBOARD_STALL_AFTER": "3"})
    spinner = fleet.detach("spinner", "exec nice sh -c 'until [ -e go ]; do :; done; exec yes' > /dev/null")

    advice = fleet.verb("wait", "--lane", "spinner", env={"AGENT_SWITCHBOARD_STALL_AFTER": "3"})

    assert (advice["severity"], advice["next"]) == ("inspect", ["inspect_stalled:spinner"])
    assert advice["stalls"][0]["activity_s"] >= 3
    assert "its output file" in fleet.reaches("talker", "RUNNING")["reason"]
    assert is_running(spinner["pid"])


def test_a_stalled_lane_that_speaks_again_is_running(fleet):
    fleet.detach("a", "until [ -e go ]; do sleep 0.05; done; while :; do echo; sleep 0.05; done", env=IMPATIENT)
    assert "output file has not grown" in fleet.reaches("a", "STALLED")["reason"]

    fleet.world.write({"go": ""})

    fleet.reaches("a", "RUNNING")


def test_a_lane_that_has_settled_into_silence_stalls_by_a_budget_that_is_set_later(own_fleet):
    own_fleet.detach("a", "sleep 600")
    # By then it has been looked at several times, and nothing is expected of it for a minute.
    silent_s = eventually(lambda: (age_s := own_fleet.slot("a")["activity_s"] or 0) > 2 and age_s)

    advice = own_fleet.verb("wait", "--timeout", "30", env={"AGENT_SWITCHBOARD_STALL_AFTER": str(silent_s + 3)})

    assert advice["next"] == ["inspect_stalled:a"]


def test_an_interactive_lane_goes_quiet_and_wakes_only_those_who_ask(fleet):
    fleet.world.env |= IMPATIENT
    fleet.slots()
    Terminal(fleet.world, "--task", fleet.task, "--lane", "a", "--exec", "cat", program="agent-dispatch")
    fleet.reaches("a", "RUNNING")

    eventually(lambda: fleet.slot("a", "--quiet-after", "1")["state"] == "QUIET")
    assert fleet.slot("a")["state"] == "RUNNING"
    assert fleet.verb("wait", "--cursor", "0", "--alert-quiet", "--quiet-after", "1")["reason"] == "quiet"
    fleet.verb("wait", "--timeout", "0", exit_code=3)


def test_observe_by_default(own_fleet):
    """A stalled worker notes every signal that it can. None comes but that of a confirmed reap."""
    fleet, world = own_fleet, own_fleet.world
    noting = 'for s in HUP INT QUIT TERM USR1 CONT; do trap "echo $s >> signals; exit" $s; done; sleep 600 & wait'
    slot = fleet.detach("a", noting, env=IMPATIENT)
    fleet.detach("stall-probe", env=IMPATIENT)
    fleet.detach("healthy")
    fleet.reaches("a", "STALLED")
    fleet.reaches("stall-probe", "STALLED")
    world.kill("kernel")
    world.run("kernel", "start")
    world.run("kernel", "stop")
    confirmation = fleet.folder / "reap-confirm-a.json"
    good = {
        "lane": "a",
        "run_id": slot["run_id"],
        "pid": slot["pid"],
        "prog_base": "sh",
        "confirmed_at": 1,
        "reason": "",
    }

    def reap(lane, *flags, exit_code, env=REAPER):
        return fleet.start_verb("reap", "--lane", lane, *flags, env=env).finish(exit_code).stderr

    assert "Reaping is off" in reap("a", "--confirm", exit_code=2, env={})
    assert "Not confirmed" in reap("a", exit_code=3)
    assert "Only a STALLED or ORPHAN" in reap("healthy", "--confirm", exit_code=2)
    assert "never reaped" in reap("stall-probe", "--confirm", exit_code=2)
    for wrong in ({"run_id": "an-earlier-run"}, {"pid": 1}, {"prog_base": "bash"}, {"lane": "healthy"}, {"pid": 1e999}):
        confirmation.write_text(json.dumps(good | wrong))
        reap("a", exit_code=2)
        assert not confirmation.exists()
    assert is_running(slot["pid"]) and not (world.root / "signals").exists()

    confirmation.write_bytes(b"\xef\xbb\xbf" + json.dumps(good, indent=2).replace("\n", "\r\n").encode())
    reap("a", exit_code=0)

    assert (world.root / "signals").read_text() == "TERM\n"
    assert "reaped:a" in fleet.verb("wait", "--lane", "a")["next"]


def test_the_web_server_is_never_reaped(fleet):
    slot = fleet.detach("web", "exec switchboard serve --port 0")
    eventually(lambda: "Serving" in Path(slot["log"]).read_text())
    kill(slot["wrapper_pid"])
    fleet.reaches("web", "ORPHAN")

    assert "web server" in fleet.start_verb("reap", "--lane", "web", "--confirm", env=REAPER).finish(2).stderr
    assert is_running(slot["pid"])


def test_an_orphan_is_reaped_but_not_while_it_has_lanes_of_its_own(fleet):
    nested = f"agent-dispatch --task {fleet.task} --lane inner --detach --exec sleep -- 600; exec sleep 600"
    outer = fleet.detach("outer", nested)
    inner = fleet.reaches("inner", "RUNNING")
    kill(outer["wrapper_pid"])

    assert fleet.verb("wait")["tree_orphans"] == [{"lane": "outer", "pid": outer["pid"]}]
    assert "launcher" in fleet.start_verb("reap", "--lane", "outer", "--confirm", env=REAPER).finish(2).stderr
    kill(inner["pid"], number=signal.SIGTERM)
    fleet.reaches("inner", "FAILED")

    assert fleet.verb("reap", "--lane", "outer", "--confirm", env=REAPER)["signal"] == "SIGTERM"
    assert "reaped" in fleet.reaches("outer", "DIED")["reason"]
