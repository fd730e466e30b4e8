"""The wrapper must be invisible to the worker and to its caller."""

import os
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from supervisor_clients.commands.fleet.tail import _read_file
from supervisor_proto.runtime.errors import Busy, NotFound
from supervisor_proto.runtime.system import identity
from supervisor_proto.v1.lanes_pb2 import AdmitLaneRequest, Lane
from tests.support.fleet import GATED, kill
from tests.support.terminal import Terminal
from tests.support.world import calling, eventually, is_running


def test_arguments_stdio_and_the_exit_code_pass_through(fleet):
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'

    done = fleet.start("a", "sh", "-c", script, "sh", "two words", "--task", "--", "", stdin="in\n").finish(7)

    assert (done.stdout, done.stderr) == ("in\n[two words][--task][--][]", "oops\n")
    slot = fleet.slot("a")
    assert (slot["state"], slot["exit_code"], slot["tier"], slot["channel"]) == ("FAILED", 7, "external", None)


def test_the_worker_starts_just_as_it_would_without_us(fleet):
    world = fleet.world
    del world.env["LANG"]  # Python then adds LC_CTYPE to its own environment.
    probe = ["sh", "-c", "env; umask; ulimit -n; ls /dev/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"]

    direct = subprocess.run(probe, env=world.env, cwd=world.root, capture_output=True, text=True, check=True)

    assert fleet.start("a", *probe).finish().stdout == direct.stdout


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("./notes.txt", 126)])
def test_a_program_that_cannot_start_is_failed(fleet, program, code):
    assert f"cannot start {program}" in fleet.start("a", program).finish(code).stderr

    assert (fleet.slot("a")["state"], fleet.slot("a")["exit_code"]) == ("FAILED", code)


@pytest.mark.parametrize("name", ["..", "../up", "a/b", "", "two words", "x" * 300])
def test_names_cannot_escape_the_state_folder(fleet, name):
    for names in (["--task", name, "--lane", "a"], ["--task", "a", "--lane", name]):
        refusal = fleet.world.refusal(*names, "--detach", "--exec", "touch", "--", "ran", program="agent-dispatch")
        assert "cannot name a" in refusal
    assert not (fleet.world.root / "ran").exists()


def test_a_live_lane_is_refused_and_an_ended_one_is_archived(fleet):
    first = fleet.detach("a", GATED, flags=["--report", "out/a.md"])

    refused = fleet.start("a", "touch", "ran", flags=["--replace"]).finish(2)
    fleet.world.write({"go": "0"})
    fleet.reaches("a", "DONE")
    second = fleet.detach("a")

    assert "lane_active" in refused.stderr and not (fleet.world.root / "ran").exists()
    assert (first["report"], second["state"]) == ("out/a.md", "RUNNING")
    assert [(each["event"], each["id"] == first["run_id"], each["to"]) for each in fleet.verb("events")] == [
        ("lane", True, "RUNNING"),
        ("refuse", False, "lane_active"),
        ("lane", True, "DONE"),
        ("lane", False, "RUNNING"),
    ]


def test_forty_dispatches_racing_for_a_cap_of_ten_start_exactly_ten(fleet):
    racers = [fleet.start(f"n{n}", "sh", "-c", f"echo >> started; {GATED}") for n in range(40)]

    eventually(lambda: sum(racer.process.poll() is not None for racer in racers) >= 30)
    fleet.world.write({"go": "0"})

    assert sorted(racer.finish(None).process.returncode for racer in racers) == [0] * 10 + [2] * 30
    assert (fleet.world.root / "started").read_text() == "\n" * 10
    assert len(fleet.verb("wait")["refused"]) == 30


def test_of_many_claims_on_one_lane_one_wins_and_its_retry_is_no_second_run(fleet):
    me, lanes = identity.identify(os.getpid()), fleet.world.client.lanes
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        process = identity.identify(holder.pid)

        def admit(run_id):
            lane = Lane(task=fleet.task, lane="a", run_id=run_id, worker=process, wrapper=process)
            try:
                return lanes.AdmitLane(AdmitLaneRequest(lane=lane, capacity=10)).lane.run_id
            except Busy:
                return None

        with ThreadPoolExecutor(20) as pool:
            (winner,) = filter(None, pool.map(admit, [uuid.uuid4().hex for _ in range(20)]))
        assert admit(winner) == winner

    # A recycled pid: alive, but not the process that was recorded.
    me.start_ticks -= 1
    lanes.AdmitLane(
        AdmitLaneRequest(lane=Lane(task=fleet.task, lane="b", run_id="recycled", worker=me, wrapper=me), capacity=10)
    )
    fleet.reaches("b", "DIED")


def test_a_signal_to_the_wrapper_reaches_the_workers_children(fleet):
    lane = fleet.start("a", "sh", "-c", "setsid sleep 600 & echo $! > child; wait")
    child = int(eventually(lambda: (path := fleet.world.root / "child").exists() and path.read_text()))

    lane.signal(signal.SIGTERM)

    lane.finish(-signal.SIGTERM)
    eventually(lambda: not is_running(child))
    assert (fleet.slot("a")["exit_code"], fleet.slot("a")["reason"]) == (143, "The worker was ended by SIGTERM.")


def test_a_detached_lane_has_no_input_holds_no_pipe_and_can_be_tailed(fleet):
    world = fleet.world
    script = f"cat; printf '\\033[31mred\\033[0m \\033]0;title\\007\\n'; {GATED}"
    dispatch = ["agent-dispatch", "--task", fleet.task, "--lane", "a", "--detach", "--exec", "sh", "--", "-c", script]

    subprocess.run(
        dispatch, env=world.env, cwd=world.root, input=b"unseen", capture_output=True, check=True, timeout=90
    )
    tail = fleet.start_verb("tail", "--lane", "a")
    for_programs = fleet.start_verb("tail", "--lane", "a", "--json", "--follow")
    eventually(lambda: tail.stdout and for_programs.stdout)
    so_far = fleet.verb("tail", "--lane", "a")
    world.write({"go": "3"})

    assert so_far == [for_programs.finish().json] == [{"text": "\x1b[31mred\x1b[0m \x1b]0;title\x07"}]
    assert tail.finish().stdout == "red \\x1b]0;title\\x07\n"
    assert "FAILED" in tail.stderr
    assert "capacity" in fleet.start("b", "true", flags=["--detach", "--max", "0"]).finish(2).stderr


def test_tail_gives_up_on_a_lanes_files_only_once_the_observer_has_looked(fleet):
    client = fleet.world.client
    fleet.detach("a", "echo found; exec sleep 600")
    eventually((fleet.folder / "a.log").read_text)
    (run,) = eventually(lambda: [each for each in client.board(fleet.task).lanes if each.seen.key], "a look")
    run.ClearField("output_file")
    run.started_ms -= 60_000

    with pytest.raises(NotFound, match="no output file or transcript"):
        next(_read_file(client, run, 1, follow=False))
    run.ClearField("seen")
    assert list(_read_file(client, run, 1, follow=False)) == ["found\n"]


def test_the_default_worker_and_a_bridge_scripts_channel(fleet):
    bridge = fleet.world.bin / "grok-ask"
    bridge.write_text("#!/bin/sh\n")
    bridge.chmod(0o755)
    arguments = ["--task", fleet.task, "--lane", "a", "--", "-c", "review", "a private prompt"]

    fleet.world.run(*arguments, program="agent-dispatch", env={"AGENT_SWITCHBOARD_WORKER": "grok-ask"})

    assert (fleet.slot("a")["channel"], fleet.slot("a")["program"]) == ("review", "grok-ask")
    assert b"private prompt" not in b"".join(path.read_bytes() for path in fleet.world.state.parent.glob("state.db*l"))


def test_with_no_kernel_to_be_had_nothing_runs_unrecorded(fleet):
    refused = fleet.start("a", "touch", "ran", flags=["--state", "notes.txt"]).finish(2)

    assert "not a database" in refused.stderr
    assert not (fleet.world.root / "ran").exists()


def test_a_lane_outlives_the_turn_that_dispatched_it(fleet):
    command = f"agent-dispatch --task {fleet.task} --lane a --exec sleep -- 600 >/dev/null 2>&1 &\n"
    command += f"until switchboard status --task {fleet.task} --json | grep -q RUNNING; do sleep 0.1; done"
    fleet.world.model.play(calling("terminal", command=command), "Started.")

    fleet.world.chat("--authority", "full")

    slot = fleet.slot("a")
    assert slot["state"] == "RUNNING" and is_running(slot["pid"])
    kill(slot["pid"])


def test_in_a_terminal_keys_ctrl_z_fg_and_ctrl_c_work_as_without_us(fleet):
    world = fleet.world
    world.env["PS1"] = "ready> "
    world.write({"echo.py": "while True:\n    print('heard', input('say: ').upper())\n"})
    shell = Terminal(world, "--norc", program="/bin/bash", columns=200)
    dispatch = f"agent-dispatch --task {fleet.task} --lane a --exec python -- echo.py"

    shell.type(dispatch + "\n")
    shell.wait_for("say:")
    shell.type("one\n")
    shell.wait_for("heard ONE")
    shell.type("\x1a")
    shell.wait_for("Stopped")
    worker = psutil.Process(fleet.slot("a")["pid"])
    eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
    shell.type("fg\n")
    eventually(lambda: worker.status() != psutil.STATUS_STOPPED)
    shell.type("two\n")
    shell.wait_for(lambda screen: screen.rstrip().endswith("heard TWO\nsay:"))
    shell.type("\x03")
    screen = shell.wait_for(lambda screen: screen.rstrip().endswith("ready>"))

    assert screen.count("KeyboardInterrupt") == 1
    assert fleet.slot("a")["exit_code"] == 130

    shell.type(f"clear; for n in 1 2; do {dispatch}; echo went-on-$n; done\n")
    shell.wait_for(lambda screen: screen.rstrip() == "say:")
    shell.type("\x03")
    assert "went-on-1" not in shell.wait_for("ready>")


def test_tail_does_not_feed_on_its_own_output(fleet):
    where = f"--task {fleet.task} --lane a"
    script = f"ulimit -f 64; agent-dispatch {where} --exec echo -- hello; switchboard tail {where}"

    shell = fleet.world.start("-c", script, program="/bin/sh").finish(2)

    assert shell.stdout == "hello\n" and "for ever" in shell.stderr
