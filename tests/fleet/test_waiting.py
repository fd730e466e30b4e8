import json
import sys
import threading
import traceback

from supervisor_agents.scripted.script import Reply
from supervisor_clients.commands.fleet.wait import _wait
from supervisor_clients.commands.fleet.watched_files import WatchedFiles
from supervisor_proto.v1.lanes_pb2 import WaitRequest
from tests.support.fleet import GATED, kill
from tests.support.terminal import Terminal
from tests.support.web import admit_sleepers
from tests.support.world import calling, eventually

ADVICE_KEYS = {
    *("v", "ts", "task", "cursor", "severity", "reason", "wait_exit", "events", "counts", "active", "newly_terminal"),
    *("refused", "stalls", "tree_orphans", "next", "do_not", "all_terminal"),
}


def ended(advice):
    return [(each["lane"], each["state"]) for each in advice["newly_terminal"]]


def test_an_end_between_two_waits_is_reported_by_the_second_once(fleet):
    fleet.detach("long")
    fleet.detach("short", GATED)
    first = fleet.verb("wait", "--timeout", "0", "--interval", "5", "--stay", exit_code=3)
    fleet.world.write({"go": "0"})
    fleet.reaches("short", "DONE")

    assert ended(fleet.verb("advise")) == [("short", "DONE")]
    second = fleet.verb("wait")

    assert (first["severity"], first["wait_exit"], first["next"]) == ("timeout", 3, ["rescan"])
    assert second.keys() >= ADVICE_KEYS
    assert (second["severity"], second["next"], second["active"]) == ("action", ["review_done:short"], ["long"])
    assert json.loads((fleet.folder / "advise.json").read_text()) == second
    assert ended(fleet.verb("wait", "--timeout", "0", exit_code=3)) == []


def test_waiting_on_one_lane_consumes_nothing_of_another(fleet):
    fleet.start("a", "true").finish()
    fleet.start("b", "false").finish(1)

    assert ended(fleet.verb("wait", "--lane", "b")) == [("b", "FAILED")]
    assert ended(fleet.verb("wait")) == [("a", "DONE")]
    again = fleet.verb("wait", "--lane", "a")
    assert (ended(again), again["reason"], again["all_terminal"]) == ([], "all_terminal", True)


def test_a_result_that_could_not_be_printed_is_reported_again(fleet):
    fleet.start("a", "true").finish()

    fleet.world.run("-c", f"switchboard wait --task {fleet.task} >/dev/full 2>&1", program="/bin/sh", exit_code=None)

    assert ended(fleet.verb("wait")) == [("a", "DONE")]


def test_with_no_lanes_yet_it_waits_and_all_waits_for_every_one(own_fleet):
    fleet = own_fleet
    assert fleet.verb("status") == []
    for_any = fleet.start_waiting("--cursor", "0")
    for_all = fleet.start_waiting("--all")

    slow = fleet.detach("slow")
    fleet.start("quick", "false").finish(1)
    assert ended(for_any.finish().json) == [("quick", "FAILED")]
    kill(slow["pid"])

    assert ended(for_all.finish().json) == [("quick", "FAILED"), ("slow", "FAILED")]


def test_a_first_wait_does_not_wake_for_a_run_that_was_replaced(fleet):
    fleet.start("a", "false").finish(1)
    fleet.detach("a")

    assert ended(fleet.verb("wait", "--timeout", "0", exit_code=3)) == []


def test_a_watched_file_wakes_it_during_a_wait_and_between_two(own_fleet):
    fleet = own_fleet
    fleet.detach("a")
    waiting = fleet.start_waiting("--watch-file", "PHASE.txt", "--advise", "mine.json")

    (fleet.world.root / "notes.txt").rename(fleet.world.root / "PHASE.txt")

    assert waiting.finish().json["reason"] == "watch_file"
    assert json.loads((fleet.world.root / "mine.json").read_text())["changed_file"].endswith("PHASE.txt")
    fleet.verb("wait", "--watch-file", "PHASE.txt", "--timeout", "0", exit_code=3)
    fleet.world.write({"PHASE.txt": "phase two"})
    assert fleet.verb("wait", "--watch-file", "PHASE.txt")["reason"] == "watch_file"


def test_a_change_that_a_slow_look_finds_as_the_wait_ends_is_reported(fleet):
    fleet.detach("a")
    path, waiter, returned = fleet.world.root / "PHASE.txt", threading.get_ident(), threading.Event()

    def is_awaited():
        frames = traceback.walk_stack(sys._current_frames()[waiter])
        return any(frame.f_code is threading.Thread.join.__code__ for frame, _ in frames)

    class Slow(WatchedFiles):
        def changed(self):
            if threading.get_ident() != waiter:
                eventually(lambda: returned.is_set() or is_awaited(), "the wait to end")
                path.write_text("phase two")
            return super().changed()

    advice = _wait(fleet.world.client, WaitRequest(task=fleet.task, deadline_ms=0), Slow([str(path)], memory=None))
    returned.set()

    assert (advice.reason, advice.changed_file) == ("watch_file", str(path))


def test_ended_lanes_leave_the_board_by_time_or_by_ack(fleet):
    fleet.detach("live")
    fleet.start("good", "true").finish()
    fleet.start("bad", "false").finish(1)
    expired = {"AGENT_SWITCHBOARD_DONE_EXPIRE": "0.001"}

    assert list(fleet.slots()) == ["bad", "live", "good"]
    assert list(fleet.slots(env=expired)) == ["live"]
    assert len(fleet.slots("--all", env=expired)) == 3
    assert list(fleet.slots("--all", env={"AGENT_SWITCHBOARD_COLD_AFTER": "0"})) == ["live"]
    assert "Only an ended lane" in fleet.start_verb("ack", "--lane", "live").finish(2).stderr
    assert [each["lane"] for each in fleet.verb("ack", "--lane", "bad")] == ["bad"]
    assert list(fleet.slots()) == ["live", "good"]


def test_the_table_puts_attention_first_and_watch_follows_it(fleet):
    slot = fleet.detach("b")
    fleet.detach("a")
    watch = fleet.start_verb("status", "--watch")
    eventually(lambda: "2 RUNNING" in watch.stdout)

    kill(slot["pid"])

    eventually(lambda: "1 FAILED, 1 RUNNING" in watch.stdout)
    first, second = watch.stdout.splitlines()[-3:-1]
    assert first.split()[1:3] == ["b", "FAILED"] and "ended by SIGKILL" in first
    assert second.split()[1:3] == ["a", "RUNNING"]


def test_in_a_small_terminal_watch_keeps_the_top_of_the_board_and_whole_reasons(fleet):
    fleet.slots()
    sleepers = admit_sleepers(fleet.world, fleet.task, 12)
    sleepers["lane-011"].kill()
    reason = fleet.reaches("lane-011", "DIED")["reason"]

    terminal = Terminal(fleet.world, "status", "--task", fleet.task, "--watch", rows=12, columns=80)

    screen = terminal.wait_for("1 DIED, 11 RUNNING")
    assert "Ctrl-C to leave" in screen and reason in screen and " more\n" in screen
    terminal.resize(12, 100)
    terminal.wait_for(lambda screen: "DIED  " in screen and reason not in screen and reason in " ".join(screen.split()))


def test_turns_and_children_are_on_the_same_board(fleet):
    world = fleet.world
    fleet.task = world.session
    world.model.play(calling("delegate_task", goal="Look."), "Looked.")
    world.model.play(calling("terminal", command=GATED), Reply(text="Done."))
    chat = world.start_chat("--authority", "ask")
    approval = world.waiting_approval()

    advice = fleet.verb("wait")
    world.run("approval", "allow", approval.approval_id)
    assert fleet.reaches(world.session, "WORKING_TOOL")["last_tool"] == "terminal"
    world.write({"go": "0"})

    assert advice["counts"] == {"WAITING_INPUT": 1, "DONE": 1}
    assert f"waiting_input:{world.session}" in advice["next"]
    assert ended(fleet.verb("wait")) == [(world.session, "DONE")]
    chat.finish()
    assert {(slot["kind"], slot["tier"]) for slot in fleet.slots().values()} == {
        ("turn", "hosted"),
        ("child", "hosted"),
    }
    assert "Done." in fleet.start_verb("tail", "--lane", world.session).finish().stdout
    assert fleet.verb("tail", "--lane", world.session)[-1]["attempt"]["status"] == "completed"
