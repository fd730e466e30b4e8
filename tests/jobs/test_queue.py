import json
import signal
import time

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import CHECK, FIX, FIXED, LIE, jobs_file, only_for, statuses
from tests.support.world import KEY, calling, eventually


@pytest.mark.slow
def test_twenty_jobs_four_at_a_time_through_a_bad_night(own_jobs):
    world, model = own_jobs.world, own_jobs.world.model
    honest = [f"honest-{number:02}" for number in range(15)]
    limit = {"error": {"type": "usage_limit_reached", "message": "Limit.", "resets_at": int(time.time())}}
    model.play(*only_for("<liar>", LIE, f"<img src=x onerror=alert(1)> | {LIE}"))
    model.play(*only_for("<deleter>", calling("write_file", path="test_add.py", content=""), LIE, LIE))
    model.play(*only_for("<limited>", Reply(status=429, body=limit), FIX, "Fixed."))
    model.play(*only_for("<crashed>", Reply(hold=True), FIX, "Fixed."))
    model.play(*(reply for name in honest for reply in only_for(f"<{name}>", FIX, "Fixed.")))
    entries = [("liar", ""), ("deleter", ""), ("limited", ""), ("crashed", ""), ("after-liar", 'after = "liar"')]
    path = jobs_file(world, *entries, *((name, "") for name in honest), defaults='protect = ["test_*"]')

    world.run("run", "--file", path, "--parallel", "4", "--detach")
    world.run("job", "wait", "liar", "deleter", "limited", *honest[:5], exit_code=1)
    model.wait_until(lambda: any("<crashed>" in each.text for each in model.requests))
    world.kill("kernel")

    stranded = [job for job in world.json("job", "list") if job["status"] == "needs_you"]
    requests = len(model.requests)
    assert "crashed" in [job["name"] for job in stranded]
    assert set(statuses(world).values()) <= {"verified", "failed", "cancelled", "needs_you"}
    # A Git command that was under way is left to finish.
    eventually(lambda: not world.attempt_processes(), "the jobs' processes to end")
    assert len(model.requests) == requests
    # A turn that was lost has used up some of its replies.
    model.play(*(reply for name in honest for reply in only_for(f"<{name}>", FIX, "Fixed.")))
    world.run("job", "resume", "--all")
    world.run("job", "wait", *statuses(world), exit_code=1)

    expected = dict.fromkeys([*honest, "limited", "crashed"], "verified")
    assert statuses(world) == expected | {"liar": "failed", "deleter": "failed", "after-liar": "cancelled"}
    running = most = 0
    for event in world.json("events", "--task", "jobs", "--cursor", "0"):
        running += (event["event"] == "job") * ((event["to"] == "running") - (event["from"] == "running"))
        most = max(most, running)
    assert most == 4
    assert [slot["state"] for slot in world.json("status", "--task", "jobs")[0]["slots"]].count("DONE") == 17
    text, markdown, html = (world.run("report", "--format", form).stdout for form in ("text", "markdown", "html"))
    assert "20 jobs: 17 verified, 2 failed, 1 cancelled." in text
    assert text.index("Not done") < text.index("protected path changed: test_add.py") < text.index("Passes, but")
    assert "&lt;img src=x" in html and "\\<img src=x onerror=alert(1)\\> \\|" in markdown
    assert KEY.encode() not in b"".join(path.read_bytes() for path in world.state.parent.rglob("*") if path.is_file())


def test_a_check_that_a_crash_cut_short_needs_nobody_once_it_has_run_again(own_jobs):
    world = own_jobs.world
    world.model.play(FIX, "Fixed.")
    began = world.folder / "began"
    job = own_jobs.run("--detach", check=f"test -e {began} || {{ touch {began}; sleep 600; }}; {CHECK}")
    eventually(began.exists)
    world.kill("kernel")
    assert [item["kind"] for item in world.json("inbox")] == ["job"]

    world.run("job", "resume", "--all")

    assert own_jobs.settled(job)["status"] == "verified" and world.json("inbox") == []


def test_after_starts_from_its_predecessors_branch(jobs):
    world = jobs.world
    world.model.play(FIX, Reply(text="Fixed.", hold=True), calling("write_file", path="NEWS", content="x"), "Noted.")
    first = jobs.run("--detach")
    second = jobs.run("--detach", "--after", first["name"], check=f"{CHECK} && cat NEWS")
    world.model.wait_for_requests(2)
    assert jobs.verb("show", second)["status"] == "queued"
    assert "QUEUED" in jobs.world.run("status", "--task", "jobs").stdout

    world.model.release()

    assert jobs.settled(second)["git"]["changed"] == ["NEWS"]
    assert world.git("show", f"{second['branch']}:add.py") == FIXED


def test_a_failed_login_is_one_item_and_holds_the_queue(own_jobs):
    world = own_jobs.world
    names = ["a", "b", "c", "d"]
    world.model.play(*[Reply(status=401, text="Expired.")] * 2)
    world.run("inbox", "notify", f"cd {world.folder}; echo $AGENT_SUPERVISOR_STATE > state-told; cat >> told")

    held = world.json(
        "run", "--file", jobs_file(world, *((name, "") for name in names)), "--parallel", "2", exit_code=1
    )

    assert sorted(job["status"] for job in held) == ["needs_you", "queued", "queued", "queued"]
    assert {job["attempts"] for job in held} == {0} and len(world.model.requests) == 2
    (item,) = world.json("inbox")
    told = eventually(lambda: (path := world.folder / "told").exists() and path.read_text())
    assert json.loads(told)["next"] == item["next"] == "agent-supervisor job resume --all"
    assert (world.folder / "state-told").read_text() == f"{world.state}\n"
    world.model.play(*(reply for name in names for reply in only_for(f"<{name}>", FIX, "Fixed.")))
    world.run("job", "resume", "--all", env={"MODEL_KEY": "sk-a-new-key-0123456789"})
    world.run("job", "wait", *names)
    assert {each.headers["authorization"] for each in world.model.requests[2:]} == {"Bearer sk-a-new-key-0123456789"}
    assert (world.folder / "told").read_text() == told


def test_ask_waits_for_its_approval_and_frees_its_slot(own_jobs):
    world = own_jobs.world
    world.model.play(calling("terminal", command="sed -i s/-/+/ add.py"), FIX, "Fixed.", "Fixed.")
    asking = own_jobs.run("--ask", "--parallel", "1", "--detach")
    assert own_jobs.settled(asking)["status"] == "needs_you"

    assert own_jobs.run("--parallel", "1")["status"] == "verified"
    (item,) = own_jobs.inbox(asking)
    world.run(*item["next"].split()[1:])

    own_jobs.reaches(asking, "verified")


def test_a_job_outlives_its_terminal_and_keeps_the_machine_awake(own_jobs):
    world = own_jobs.world
    # No test may hold the real machine awake, so this notes how it was asked to and runs the rest.
    (inhibit := world.bin / "systemd-inhibit").write_text(
        f'#!/bin/sh\necho "$1" > {world.folder}/awake; shift 3; "$@"; rm {world.folder}/awake\n'
    )
    inhibit.chmod(0o755)
    world.model.play(FIX, Reply(text="Fixed.", hold=True))
    foreground = world.start("run", *world.hosted, "--name", "night", "--check", CHECK, "Fix add.")
    world.model.wait_for_requests(2)

    foreground.signal(signal.SIGHUP)
    foreground.finish(-signal.SIGHUP)
    eventually(lambda: (awake := world.folder / "awake").exists() and "sleep" in awake.read_text())
    world.model.release()

    world.run("job", "wait", "night")
    eventually(lambda: not (world.folder / "awake").exists())


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([("a", 'chek = "true"')], "Did you mean 'check'?"),
        ([("a", ""), ("a", "")], "duplicate name"),
        ([("a", 'after = "b"'), ("b", 'after = ["a"]')], "cycle: a after b after a"),
        ([("a", 'after = "nobody"')], "no such job"),
        ([("a", 'deadline = "soon"')], "not a duration"),
        ([("a", ""), ("b", 'root = "missing"')], "Job b: The root"),
        ([("../a", "")], "cannot name a job"),
        ([], "has no jobs"),
    ],
)
def test_a_file_is_checked_whole_before_anything_starts(jobs, entries, cause):
    before = len(jobs.world.json("job", "list"))

    assert cause in jobs.world.refusal("run", "--file", jobs_file(jobs.world, *entries))

    assert len(jobs.world.json("job", "list")) == before


def test_a_file_as_people_save_it(jobs):
    world = jobs.world
    path = jobs_file(world, (world.session, "Max_Attempts = 2\nin-place = false"))
    text = path.read_text().replace("[[job]]", "\n\n[[Job]]").replace("\n", "\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + text.encode())
    world.model.play(FIX, "Fixed.")

    assert [job["status"] for job in world.json("run", "--file", path)] == ["verified"]
