import json
import signal

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.fleet import GATED
from tests.support.stops import DONE, REQUEST, model_verdict
from tests.support.world import eventually


def test_three_nudges_a_request_whatever_the_runtimes_flag_says(runtime):
    nudges = [runtime.stop(stop_hook_active=number % 2 == 0) for number in range(4)]
    runtime.ask(REQUEST + " Again.")

    assert len(set(nudges[:3])) == 3 and nudges[3] is None
    assert runtime.stop().startswith("[Supervisor]")
    assert runtime.stop(DONE) is None
    assert runtime.outcomes() == ["nudged", "nudged", "nudged", "out_of_budget", "nudged", "let_go"]
    assert runtime.command("judge", "log")[3]["needs_person"]
    assert runtime.world.git("status", "--porcelain") == ""


def test_the_same_words_with_no_work_between_are_let_go_as_unfinished(runtime):
    assert runtime.stop()
    assert runtime.stop(working=False) is None

    assert runtime.command("judge", "log")[-1]["needs_person"]


def test_retry_sets_the_budget_within_the_runtimes_own_cap(runtime):
    assert runtime.command("retry", "50")["budget"] == 50
    runtime.command("goal", "--check", "false")
    capped = {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"}

    nudges = [runtime.stop(f"Try {number}.", working=False, env=capped) for number in range(3)]

    assert list(map(bool, nudges)) == [True, True, False]
    assert "runtime's own cap" in runtime.command("goal")["last_reason"]
    for bad in ("0", "101", "many"):
        runtime.world.refusal("retry", "--session", runtime.session, bad)


def test_a_goals_check_is_journaled_quoted_and_over_once_met(runtime):
    world = runtime.world
    assert runtime.command("goal", "--check", "cat proof.txt")["budget"] == 16

    nudge = runtime.stop(DONE)
    world.write({"proof.txt": "yes"})

    assert "proof.txt: No such file" in nudge
    assert runtime.stop(DONE) is None
    checks = [world.json("effect", "show", each["check_effect_id"]) for each in runtime.command("judge", "log")]
    assert [(each["tool"], each["exit_code"]) for each in checks] == [("check", 1), ("check", 0)]
    (world.root / "proof.txt").unlink()
    runtime.ask("What time is it?")
    assert runtime.stop("It is noon.") is None
    assert runtime.command("goal")["goal"]["status"] == "met"


@pytest.mark.parametrize(("change", "code", "left"), [(["stop"], "1", None), (["--check", "false"], "0", "active")])
def test_a_goal_that_a_person_changes_during_its_check_is_not_acted_on(runtime, change, code, left):
    runtime.command("goal", "--check", f"touch began; {GATED}")
    hook = runtime.start_stop(DONE)
    eventually((runtime.world.root / "began").exists)

    runtime.command("goal", *change)
    runtime.world.write({"go": code})

    assert hook.finish().stdout == ""
    assert (runtime.command("goal")["goal"] or {}).get("status") == left


def test_a_goal_in_words_needs_a_model_and_a_model_that_fails_lets_go(runtime):
    world = runtime.world
    assert "needs a model" in world.refusal("goal", "--session", runtime.session, "the tests pass")
    world.env |= {"AGENT_SUPERVISOR_JUDGE": "", "AGENT_SUPERVISOR_JUDGE_BASE_URL": world.model.base_url}
    world.env["AGENT_SUPERVISOR_JUDGE_MODEL"] = "judge"
    world.model.play(model_verdict("summary_drift_stop", goal_met=False), Reply(status=500, text="Overloaded."))

    runtime.command("goal", "the", "changelog", "is written")

    assert "the changelog is written" in runtime.stop(DONE)
    assert runtime.stop(DONE) is None
    assert "Overloaded" in runtime.command("judge", "status")["last_failure"]["judgement"]["failure"]
    for alias in ("clear", "Off"):
        assert runtime.command("goal", alias)["goal"] is None


def test_off_shadow_and_the_disabled_file(runtime):
    folder = runtime.world.root / ".supervisor"
    runtime.command("judge", "shadow")
    assert runtime.stop() is None
    runtime.command("judge", "off")
    assert runtime.stop() is None
    runtime.command("judge", "on")
    current = (folder / "current_session").read_text().strip()
    (folder / "disabled").write_bytes(f"\ufeff{current.upper()}\r\n\r\nanother\r\n".encode())
    assert runtime.stop() is None

    runtime.world.json("judge", "on", env={"CLAUDE_CODE_SESSION_ID": runtime.session})

    assert runtime.stop()
    assert runtime.outcomes() == ["shadowed", "nudged"]
    assert (folder / "disabled").read_text() == "another\n"

    (folder / "disabled").write_text(current, encoding="utf-16")
    assert runtime.stop() is None
    status = runtime.world.run("judge", "status", env={"CLAUDE_CODE_SESSION_ID": runtime.session}, exit_code=2)
    assert "disabled is not UTF-8 text" in status.stderr


def test_with_no_session_named_the_only_candidate_is_used_or_all_are_listed(runtime):
    world, first = runtime.world, runtime.session
    assert "--session" in world.refusal("goal")
    runtime.stop()

    assert world.json("retry", "5")["session"] == first
    assert world.json("judge", "wrong", "--session", first[:8])["wrong"]
    runtime.session = "another"
    runtime.stop()

    refusal = world.refusal("goal", "--check", "true")
    assert first in refusal and "another" in refusal


@pytest.mark.parametrize("variable", ["AGENT_SUPERVISOR_ATTEMPT", "AGENT_SUPERVISOR_JUDGING"])
def test_it_does_nothing_inside_our_own_attempt_or_the_judges_call(runtime, variable):
    assert runtime.stop(env={variable: "1"}) is None
    assert runtime.outcomes() == []


def test_an_agents_tool_call_cannot_reach_another_session(runtime):
    call = {"hook_event_name": "command", "session_id": "its-own", "command_name": "supervisor:retry", "by_agent": True}
    call["command_args"] = f"--session={runtime.session} 9"

    assert "for the user to type" in runtime.world.run("hook", "opencode", stdin=json.dumps(call)).stdout


def test_whatever_goes_wrong_it_exits_0_and_lets_go(runtime):
    world = runtime.world
    for args, stdin in [
        (["claude-code"], "{not json"),
        (["codex"], "[]"),
        (["opencode"], "{}"),
        (["vim"], ""),
        ([], ""),
    ]:
        assert world.run("hook", *args, stdin=stdin).stdout == ""

    assert runtime.stop(env={"AGENT_SUPERVISOR_STATE": str(world.root / "notes.txt")}) is None


def test_a_hook_that_is_killed_spends_nothing_and_its_check_is_stopped(runtime):
    runtime.command("goal", "--check", "touch began; sleep 600")
    hook = runtime.start_stop()
    eventually((runtime.world.root / "began").exists)
    assert runtime.world.attempt_processes()

    hook.signal(signal.SIGKILL)

    eventually(lambda: not runtime.world.attempt_processes())
    assert runtime.command("goal")["nudges"] == 0


def test_a_check_that_a_crash_cuts_short_is_not_run_again_and_no_nudge_follows(runtime):
    world = runtime.world
    runtime.command("goal", "--check", "echo >> ran; touch began; sleep 600")
    hook = runtime.start_stop()
    eventually((world.root / "began").exists)

    world.kill("kernel")

    assert hook.finish().stdout == ""
    assert (world.root / "ran").read_text() == "\n"
    assert runtime.command("judge", "log")[0]["needs_person"]
