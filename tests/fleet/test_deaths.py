import itertools
import re
import signal

import psutil
import pytest

from supervisor_proto.runtime.system.paths import StatePaths
from tests.support.fleet import GATED, kill
from tests.support.world import eventually, is_running


def test_every_order_of_kills_gives_the_right_state(own_fleet):
    """Each lane takes its own order. They go in step, so that one kill of the kernel serves several."""
    fleet, world = own_fleet, own_fleet.world
    orders = [each for size in (1, 2, 3) for each in itertools.permutations(["worker", "wrapper", "kernel"], size)]
    slots = {order: fleet.detach("-".join(order), flags=["--max", "20"]) for order in orders}

    def strike(order, victims):
        for victim in victims:
            kill(slots[order]["pid" if victim == "worker" else "wrapper_pid"])
            if victim == "worker" and "wrapper" not in order[: order.index("worker")]:
                eventually(lambda: not is_running(slots[order]["wrapper_pid"]))

    for order in orders:
        strike(order, itertools.takewhile(lambda victim: victim != "kernel", order))
    world.kill("kernel")
    for order in orders:
        strike(order, order[order.index("kernel") + 1 :] if "kernel" in order else [])

    found = fleet.slots()
    for order in orders:
        expected = {
            (): ("RUNNING", None),
            ("worker",): ("FAILED", 137),
            ("wrapper",): ("ORPHAN", None),
            ("worker", "wrapper"): ("FAILED", 137),
            ("wrapper", "worker"): ("DIED", None),
        }[tuple(victim for victim in order if victim != "kernel")]
        slot = found["-".join(order)]
        assert (slot["state"], slot["exit_code"]) == expected, order
    assert "lane_active" in fleet.start("wrapper", "true", flags=["--replace"]).finish(2).stderr


def test_no_silent_death(own_fleet):
    """A waiter with a cursor is told of every end, once, though the kernel dies among them."""
    fleet, world = own_fleet, own_fleet.world
    slots = {name: fleet.detach(name) for name in ("killed", "both", "while-down")}
    cursor = fleet.verb("advise")["cursor"]
    waiting = fleet.start_waiting("--cursor", cursor, "--lane", "while-down")

    kill(slots["killed"]["pid"])
    psutil.Process(slots["both"]["wrapper_pid"]).suspend()
    kill(slots["both"]["pid"], slots["both"]["wrapper_pid"])
    psutil.Process(waiting.process.pid).suspend()
    world.kill("kernel")
    kill(slots["while-down"]["pid"], number=signal.SIGTERM)
    psutil.Process(waiting.process.pid).resume()

    assert waiting.finish().json["newly_terminal"] == [{"lane": "while-down", "state": "FAILED", "exit_code": 143}]
    advice = fleet.verb("wait", "--cursor", cursor)
    assert sorted((each["lane"], each["to"]) for each in advice["events"]) == [
        ("both", "DIED"),
        ("killed", "FAILED"),
        ("while-down", "FAILED"),
    ]
    assert "investigate_died:both" in advice["next"]
    assert fleet.verb("wait", "--cursor", advice["cursor"])["events"] == []


def test_an_exit_while_the_kernel_is_down_keeps_its_code_and_time(own_fleet):
    fleet, world = own_fleet, own_fleet.world
    slot = fleet.detach("a", GATED)
    world.run("kernel", "stop")

    world.write({"go": "9"})
    eventually(lambda: not is_running(slot["wrapper_pid"]))
    world.run("kernel", "start")

    (lane,) = world.client.board().lanes
    assert lane.exit_code == 9
    assert lane.started_ms < lane.ended_ms < world.client.kernel_status().started_ms
    assert not list(StatePaths(world.state).spool.iterdir())


def test_between_a_workers_exit_and_its_record_the_lane_has_not_died(fleet):
    slot = fleet.detach("a", GATED)
    wrapper = psutil.Process(slot["wrapper_pid"])
    wrapper.suspend()

    fleet.world.write({"go": "0"})
    eventually(lambda: not is_running(slot["pid"]))
    assert fleet.verb("wait", "--timeout", "1", exit_code=3)["counts"] == {"RUNNING": 1}
    wrapper.resume()

    assert fleet.verb("wait")["newly_terminal"] == [{"lane": "a", "state": "DONE", "exit_code": 0}]


@pytest.mark.parametrize(
    "record", ['{"run_id": "', '{"run_id": "an-earlier-run", "exit_code": 0, "signal": 0, "ended_ms": 1}']
)
def test_an_exit_record_that_is_damaged_or_another_runs_is_corrupt(fleet, record):
    slot = fleet.detach("a")

    StatePaths(fleet.world.state).exit_record(slot["run_id"]).write_text(record)
    kill(slot["wrapper_pid"], slot["pid"])

    assert fleet.reaches("a", "CORRUPT")["exit_code"] is None
    assert fleet.verb("wait")["next"] == ["escalate_corrupt:a"]


@pytest.mark.parametrize(
    "point", ["before:lanes.store.admit", "after:lanes.store.admit", "before:lanes.store.end", "after:lanes.store.end"]
)
def test_a_kernel_that_dies_beside_a_commit_runs_and_ends_the_lane_once(own_fleet, point):
    fleet = own_fleet
    fleet.world.run("kernel", "start", env={"AGENT_SUPERVISOR_CRASH_AT": point})
    doomed = fleet.world.pid_of("kernel")

    fleet.start("a", "sh", "-c", "echo >> ran; exit 5").finish(5)

    eventually(lambda: not is_running(doomed))
    assert [(each["to"], each["detail"]) for each in fleet.verb("events")] == [("RUNNING", ""), ("FAILED", "exit 5")]
    assert (fleet.world.root / "ran").read_text() == "\n"


def test_a_wrapper_that_dies_before_opening_the_gate_starts_nothing(fleet):
    fleet.start("a", "touch", "ran", env={"AGENT_SUPERVISOR_CRASH_AT": "before_gate"}).finish(-9)

    fleet.reaches("a", "DIED")
    assert not (fleet.world.root / "ran").exists()


def test_a_live_lane_keeps_the_kernel_and_does_not_hold_it_afterwards(own_fleet):
    fleet = own_fleet
    fleet.world.env["AGENT_SUPERVISOR_IDLE"] = "1"
    slot = fleet.detach("a")
    status = fleet.world.client.kernel_status()

    assert status.busy["lane"] == 1
    kill(slot["pid"])

    eventually(lambda: not is_running(status.pid), "the kernel to leave")


def test_with_no_kernel_the_wrapper_syncs_the_exit_itself(own_fleet):
    fleet, world = own_fleet, own_fleet.world
    world.run("kernel", "start")
    trace = ["strace", "-o", world.folder / "calls", "-e", "trace=fsync,/^rename", "agent-dispatch"]
    lane = ["--task", fleet.task, "--lane", "a", "--exec", "sh", "--", "-c", f"touch began; {GATED}"]
    wrapper = world.start(*trace, *lane, program="/usr/bin/env")
    eventually((world.root / "began").exists)
    world.client.stop_kernel()

    world.write({"go": "3"})

    wrapper.finish(3)
    calls = re.findall(r"^(fsync|rename)", (world.folder / "calls").read_text(), re.MULTILINE)
    assert calls[-3:] == ["fsync", "rename", "fsync"]
    assert fleet.slot("a")["exit_code"] == 3
