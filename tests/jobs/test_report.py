"""What the report, the inbox and the TUI say of a job."""

import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_clients.reports import facts
from supervisor_proto.v1.jobs_pb2 import GetJobRequest, Job
from tests.support.jobs import FIX, LIE
from tests.support.terminal import DOWN, ENTER, ESCAPE, PAGE_DOWN, Terminal
from tests.support.world import calling

CLAIM = f"I fixed `add`. {'It took some looking. ' * 40}\n\n- **Caveat:** floats are <b>untested</b>. ![x](http://x/y)"


def entry_of(job, report):
    return next(row for row in report.split("<tr>") if job["name"] in row)


def test_a_claim_is_whole_everywhere_and_the_tui_has_the_evidence(jobs):
    world = jobs.world
    world.model.play(FIX, CLAIM)
    job = jobs.run("--name", world.session)

    text, markdown, html = (world.run("report", "--format", form).stdout for form in ("text", "markdown", "html"))

    assert all("floats are" in each for each in (text, markdown, html))
    row = entry_of(job, html)
    assert "`" not in row and "<code>add</code>" in row and "<strong>Caveat:</strong>" in row
    assert "<b>untested" not in row and "<img" not in row
    assert "I fixed `add`." in markdown and "\\<b\\>untested" in markdown

    tui = Terminal(world, "tui", *world.hosted, rows=20, columns=80)
    tui.wait_for("j jobs")
    tui.type("j")
    tui.wait_for("Enter evidence")
    for _ in range(len(world.json("job", "list"))):
        if f"> {job['name'][:20]}" in (before := tui.wait_for("> ")):
            break
        tui.type(DOWN)
        tui.wait_for(lambda screen, before=before: screen != before)
    tui.type(ENTER)
    tui.wait_for(lambda screen: "grade       passes" in screen and "I fixed `add`." in screen)
    tui.type(PAGE_DOWN * 3)
    tui.wait_for(lambda screen: "floats are" in screen and "(it failed before any work)" in screen)
    tui.type(ESCAPE)
    tui.wait_for("Enter evidence")


def test_an_approval_is_listed_once_and_whole_and_waiting_for_it_is_not_running(jobs):
    world, command = jobs.world, f"touch {'long-' * 200}end"
    world.model.play(calling("terminal", command=command), Reply(text="Thinking", hold=True))
    job = jobs.run("--ask", "--detach")
    jobs.reaches(job, "needs_you")

    html, inbox = world.run("report", "--format", "html").stdout, world.run("inbox").stdout

    assert html.count(command) == 1 and f"Approval in {job['session']}" not in html and "needs_you" not in html
    assert all(part in each for part in (command, "approval deny") for each in (entry_of(job, html), inbox))
    record = world.client.jobs.GetJob(GetJobRequest(job=job["job_id"])).job
    assert 0 < facts.running_ms(record) <= record.status_ms - record.started_ms
    assert "in place of YOUR ANSWER" in world.refusal("job", "reply", job["name"], "YOUR ANSWER")


def test_either_step_clears_a_failed_jobs_item_and_its_reason_has_no_colour_codes(jobs):
    world, mirror = jobs.world, jobs.world.folder / "mirror"
    mended, dropped = (
        jobs.run("--setup", rf"printf '\033[31mno {name}\033[0m\n'; test -e {mirror}", exit_code=1) for name in "ab"
    )
    assert mended["reason"].endswith("It ended with: no a")
    mirror.touch()
    world.model.play(FIX, "Fixed.")

    world.run(*jobs.inbox(mended)[0]["next"].split()[1:])
    world.run(*jobs.inbox(dropped)[0]["other_next"].split()[1:])

    assert jobs.settled(mended)["status"] == "verified"
    assert jobs.inbox(mended) == jobs.inbox(dropped) == []


@pytest.mark.parametrize(
    ("exit_code", "words"),
    [(0, "passed (it already passed before any work)"), (1, "exited with code 1 (it passed before any work)")],
)
def test_a_check_that_the_work_broke_is_not_said_to_have_passed_already(exit_code, words):
    job = Job(spec={"check": "true"}, check={"exit_code": exit_code}, check_before={"exit_code": 0})

    assert facts.check(job) == f"`true` {words}"


def test_an_unnamed_job_is_told_by_its_task_while_waiting_and_in_the_morning(own_jobs):
    world = own_jobs.world
    assert world.json("job", "wait", "--all") == []
    world.model.play(LIE, LIE)
    job = own_jobs.run("--detach", prompt="Fix the adder.")
    told = f"{job['name']} (Fix the adder.)"

    assert told in world.run("job", "wait", "--all", exit_code=1).stderr
    assert f"Job {told}: failed" in world.run("inbox").stdout
    assert f"Removed {told}." in world.run("job", "clean", "--discard", job["name"]).stdout
    assert world.json("job", "wait", "--all") == []
    assert "--all" in world.refusal("job", "wait")
