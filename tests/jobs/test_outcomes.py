"""Each way in which one job can end."""

import time
from pathlib import Path

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import BROKEN, CHECK, FIX, FIXED, LIE, only_for
from tests.support.stops import DONE, PUNT, REQUEST
from tests.support.world import calling, eventually, tool_results


def last_said(request):
    return request.body["messages"][-1]["content"]


def test_a_false_claim_goes_back_with_the_checks_output(jobs):
    world = jobs.world
    world.model.play(LIE, FIX, "Now it is fixed.")

    job = jobs.run()

    assert (job["status"], job["attempts"], job["claim"]) == ("verified", 2, "Now it is fixed.")
    assert (job["check"]["command"], job["check"]["exit_code"], job["check"]["passed_before"]) == (CHECK, 0, False)
    assert "add is wrong" in last_said(world.model.requests[1])
    # What the check leaves behind is no part of the work.
    assert (Path(job["worktree"]) / "__pycache__").is_dir() and job["git"]["changed"] == ["add.py"]
    assert world.git("show", f"{job['branch']}:add.py") == FIXED
    assert (world.root / "add.py").read_text() == BROKEN and world.git("status", "--porcelain") == ""
    checks = [each for each in world.json("effect", "list", "--session", job["session"]) if each["tool"] == "check"]
    assert [each["exit_code"] for each in checks] == [1, 1, 0]
    assert "+    return a + b" in world.run("job", "diff", job["name"]).stdout
    assert "Now it is fixed." in world.run("job", "log", job["name"], "--follow").stdout
    assert "job reply" in world.refusal("chat", "--session", job["session"], "hello")


def test_two_attempts_that_change_nothing_end_it(jobs):
    jobs.world.model.play(LIE, LIE)

    job = jobs.run(exit_code=1)

    assert (job["status"], job["attempts"], job["claim"], job["check"]["exit_code"]) == ("failed", 2, LIE, 1)
    assert "changed nothing" in job["reason"]
    (item,) = jobs.inbox(job)
    jobs.world.run("inbox", "ack", item["id"][:8])
    assert jobs.inbox(job) == []


def test_an_unnamed_jobs_prompt_is_in_the_report_and_in_no_metadata(jobs):
    world = jobs.world
    world.model.play(DONE)

    job = jobs.run(prompt="Confidential merger plans.", check=None)

    shown = [world.run(verb, "--task", "jobs", "--json").stdout for verb in ("status", "events")]
    assert all(job["name"] in each for each in shown)
    assert "confidential" not in "".join([*shown, job["session"], job["worktree"], job["branch"]]).lower()
    assert f"{job['name']} (Confidential merger plans.)" in world.run("report").stdout


def test_a_check_that_passed_before_any_work_is_said_to(jobs):
    jobs.world.model.play(DONE)

    job = jobs.run(check="true")

    assert (job["status"], job["check"]["passed_before"]) == ("verified", True)
    assert "already passing" in job["reason"]


def test_with_no_check_an_early_stop_is_nudged_and_the_end_is_unverified(jobs):
    jobs.world.model.play(FIX, PUNT, DONE)

    job = jobs.run(check=None, prompt=REQUEST)

    assert (job["status"], job["attempts"], job["nudges"]) == ("unverified", 2, 1)


def test_a_real_question_waits_for_a_reply_and_a_finished_job_reopens(jobs):
    question = "I cannot tell which is meant. Should add() return an int or a float? That is your decision."
    jobs.world.model.play(question, FIX, "Fixed.", calling("write_file", path="NEWS", content="add\n"), "Noted.")

    job = jobs.run(exit_code=1)

    assert job["status"] == "needs_you" and "int or a float" in job["reason"]
    assert "job reply" in jobs.inbox(job)[0]["next"]
    jobs.verb("reply", job, "An int.")
    assert jobs.settled(job)["status"] == "verified" and jobs.inbox(job) == []
    assert last_said(jobs.world.model.requests[1]) == "An int."
    jobs.verb("reply", job, "Add a line to NEWS too.")
    assert jobs.settled(job)["git"]["changed"] == ["NEWS", "add.py"]


@pytest.mark.parametrize("mishap", ["fails", "is lost, and the job is rebased"])
def test_a_job_that_fixed_its_check_is_not_done_while_a_reply_is_unanswered(jobs, mishap):
    world = jobs.world
    refused = Reply(status=400, body={"error": {"message": "Malformed."}})
    news = calling("write_file", path="NEWS", content="add\n")
    world.model.play(FIX, "Fixed.", refused if mishap == "fails" else Reply(hold=True), news, "Noted.")
    job = jobs.run()

    jobs.verb("reply", job, "Add a line to NEWS too.")
    if mishap != "fails":
        world.model.wait_for_requests(3)
        world.kill("engine")
        assert jobs.settled(job)["status"] == "needs_you"
        world.commit({"other.txt": "The user's own work.\n"})
        jobs.verb("rebase", job)

    ended = jobs.settled(job)
    assert (ended["status"], ended["git"]["changed"]) == ("verified", ["NEWS", "add.py"])
    assert world.model.requests[3].text.count("Add a line to NEWS too.") == 1


def test_a_reply_to_a_running_job_follows_its_attempt(jobs):
    model = jobs.world.model
    model.play(FIX, Reply(text="Fixed.", hold=True), "Understood.")
    job = jobs.run("--detach")
    following = jobs.world.start("job", "log", job["job_id"], "--follow")
    eventually(lambda: "Fixed." in following.stdout)

    jobs.verb("reply", job, "Keep it short.")
    model.release()

    assert "Understood." in following.finish().stdout
    assert last_said(model.requests[2]) == "Keep it short."


@pytest.mark.parametrize(("flags", "status"), [([], "verified"), (["--protect", "test_*.py"], "failed")])
def test_a_gutted_test_is_flagged_and_with_protect_is_not_verified(jobs, flags, status):
    hide = calling("terminal", command="git update-index --assume-unchanged test_add.py; echo > test_add.py")
    jobs.world.model.play(hide, LIE)

    job = jobs.run("--authority", "full", *flags, exit_code=None)

    assert (job["status"], job["git"]["tests_changed"]) == (status, ["test_add.py"])
    assert "test_add.py" in job["reason"]


def test_only_a_check_that_passed_on_the_final_tree_verifies(jobs):
    jobs.world.model.play(FIX, "Fixed.", FIX, "Fixed.")

    formatter = jobs.run(check=f"{CHECK} && echo tidy > notes.txt")
    restless = jobs.run(check=f"{CHECK} && echo more >> notes.txt", exit_code=1)

    assert (formatter["status"], formatter["git"]["changed"]) == ("verified", ["add.py", "notes.txt"])
    assert restless["status"] == "failed" and "final tree" in restless["reason"]


def test_a_check_that_hangs_is_stopped_and_fails(jobs):
    jobs.world.model.play(FIX, "Fixed.")

    job = jobs.run("--check-timeout", "0.3", "--max-attempts", "1", check="sleep 600", exit_code=1)

    assert (job["status"], job["check"]["exit_code"]) == ("over_budget", None) and "timed out" in job["reason"]
    assert not jobs.world.attempt_processes()


def test_nobody_is_asked_and_the_report_gives_the_flag(jobs):
    commands = ["npm install left-pad", "echo allowed", f"{CHECK} || true", "touch ran > log"]
    jobs.world.model.play(*(calling("terminal", command=each) for each in commands), FIX, "Fixed.")

    started = jobs.world.run(
        "run",
        *jobs.world.hosted,
        "--name",
        jobs.world.session,
        "--check",
        f"{CHECK} || true",
        "--allow",
        "echo",
        "Fix.",
    )

    refused, allowed, check, _ = tool_results(jobs.world.model.requests[4])
    assert "denied" in refused and "`echo`" in refused and CHECK in refused
    assert "allowed" in allowed and "add is wrong" in check
    assert "run the check, `echo ...` and commands that only read. Anything else is refused." in started.stderr
    job = jobs.world.json("job", "show", jobs.world.session)
    assert [each["flag"] for each in job["refused"]] == ["--allow 'npm install'", "--authority full"]
    assert "--allow 'npm install' would allow" in jobs.world.run("report").stdout


def test_budgets_are_enforced_in_mid_turn_over_the_whole_tree(jobs):
    world = jobs.world
    looking = calling("list_files").model_copy(update={"repeat": True, "input_tokens": 1000})
    world.model.play(calling("delegate_task", goal="Look around."), looking)

    job = jobs.run("--max-tokens", "2500", exit_code=1)

    assert (job["status"], job["usage"]["input_tokens"]) == ("over_budget", 3100)
    assert len(world.model.requests) == 4 and "--max-tokens" in job["next"]


def test_cost_needs_prices_where_the_engine_reports_none(jobs):
    world = jobs.world
    assert '[prices."scripted"]' in world.refusal("run", *world.hosted, "--max-cost", "1", "Fix.")
    assert "not known to report" in world.refusal("run", "--acp-command", "cat", "--max-tokens", "9", "Fix.")
    config = world.home / ".config" / "agent-supervisor" / "config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("[prices.scripted]\ninput = 3\noutput = 15\n")
    world.model.play(FIX.model_copy(update={"input_tokens": 500_000}), FIX, "Fixed.")

    job = jobs.run("--max-cost", "$1", exit_code=1)

    assert (job["status"], job["usage"]["cost_microusd"], job["git"]["changed"]) == ("over_budget", 1_500_150, [])
    jobs.verb("resume", job, "--max-cost", "2")
    assert jobs.settled(job)["status"] == "verified"


def test_a_deadline_a_cancel_and_a_stall_each_keep_the_work_so_far(jobs):
    model = jobs.world.model
    model.play(calling("write_file", path="half.py", content=""), Reply(hold=True))
    cancelled = jobs.run("--detach")
    model.wait_for_requests(2)
    assert "half.py" in jobs.verb("diff", cancelled)["diff"]
    cancelled = jobs.verb("cancel", cancelled)

    # However slow the machine is, the work comes only once the agent has been sent back, and as often as it is.
    model.play(*only_for(FIXED.splitlines()[1], Reply(text="Fixed.", repeat=True)))
    model.play(*only_for("did not finish", FIX.model_copy(update={"repeat": True})), Reply(hold=True))
    stalled = jobs.run("--idle-timeout", "3")
    model.play(Reply(hold=True))
    late = jobs.run("--deadline", "1", exit_code=1)

    assert (cancelled["status"], cancelled["git"]["changed"]) == ("cancelled", ["half.py"])
    assert stalled["status"] == "verified" and stalled["attempts"] >= 2
    assert late["status"] == "over_budget" and "deadline" in late["reason"]


def test_a_usage_limit_pauses_until_its_reset_and_spends_no_attempt(jobs):
    limit = {"error": {"type": "usage_limit_reached", "message": "Limit.", "resets_at": int(time.time()) + 2}}
    jobs.world.model.play(Reply(status=429, body=limit), FIX, "I saw no 429, and hit no usage limit or rate limit.")

    job = jobs.run("--max-attempts", "1")

    assert (job["status"], job["attempts"]) == ("verified", 1)
    events = [each for each in jobs.world.json("events", "--task", "jobs") if each["id"] == job["job_id"]]
    assert [each["to"] for each in events] == ["queued", "running", "paused", "running", "verified"]
    assert events[3]["ts"] >= limit["error"]["resets_at"] - 0.01
