"""An outage is a pause."""

import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_agents.scripted.server import ScriptedModel
from tests.support import real_agents
from tests.support.disks import fill, small_disk
from tests.support.jobs import FIX, FIXED, Jobs, jobs_file, only_for, statuses
from tests.support.ports import free_port
from tests.support.world import calling, eventually

# With no wait, so that the engine's own few retries are soon over.
OVERLOADED = Reply(status=529, headers={"retry-after": "0", "retry-after-ms": "10"})


def test_a_queue_waits_together_while_one_job_probes(own_jobs):
    world, model, names = own_jobs.world, own_jobs.world.model, list("abcdef")
    model.play(*(reply for name in names for reply in only_for(f"<{name}>", FIX, "Fixed.")))

    with model.failing(OVERLOADED):
        path = jobs_file(world, *((name, "") for name in names), defaults="max-attempts = 1")
        world.run("run", "--file", path, "--parallel", "3", "--detach")
        eventually(lambda: sorted(statuses(world).values()) == ["paused"] * 3 + ["queued"] * 3)
        mark, seen = world.json("events", "--task", "jobs")[-1]["seq"], len(model.requests)
        model.wait_for_requests(seen + 1)
        eventually(lambda: "running" not in statuses(world).values())
        during = [each for each in world.json("events", "--task", "jobs", "--cursor", mark) if each["event"] == "job"]
        assert world.json("inbox") == []

    running = 0
    for event in during:
        running += (event["to"] == "running") - (event["from"] == "running")
        assert running <= 1
    assert {(job["status"], job["attempts"]) for job in world.json("job", "wait", *names)} == {("verified", 1)}


WRITES = {
    "hosted": lambda path, text: calling("write_file", text, path=path, content=FIXED),
    "codex": lambda path, text: calling("write_file", text, path=path, content=FIXED),
    "claude": lambda path, text: calling("Bash", text, command=f"printf '{FIXED}' > {path}"),
    "opencode": lambda path, text: calling("write", text, filePath=path, content=FIXED),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.slow_for("opencode")
def test_after_a_lost_connection_the_agent_carries_on_from_its_work(jobs, name):
    world, model = jobs.world, jobs.world.model
    engine = world.hosted if name == "hosted" else getattr(real_agents, name)(world)
    model.play(WRITES[name]("half.py", "The sign is wrong in add."), Reply(hold=True))
    job = jobs.run("--detach", "--max-attempts", "1", "--authority", "full", engine=engine)
    model.wait_for_requests(2)

    model.go_down()
    paused = jobs.reaches(job, "paused")
    model.play(WRITES[name]("add.py", ""), "Fixed.")
    model.come_back()

    done = jobs.settled(job)
    assert (paused["attempts"], paused["git"]["changed"]) == (0, ["half.py"])
    assert (done["status"], done["attempts"], done["git"]["changed"]) == ("verified", 1, ["add.py", "half.py"])
    assert all(
        words in model.requests[2].text for words in ("do not start over", "half.py", "sign is wrong", "Fix add.")
    )


def test_an_address_that_never_answered_is_one_error_at_once_and_can_be_corrected(own_jobs):
    world = own_jobs.world
    right = f'base-url = "{world.model.base_url}"'
    path = jobs_file(world, ("a", ""), ("b", ""), ("c", f'after = "b"\n{right}'), ("d", f'after = "c"\n{right}'))
    port = free_port()

    failed = world.json("run", "--file", path, "--base-url", f"http://127.0.0.1:{port}/v1", exit_code=1)

    assert [(job["status"], job["attempts"]) for job in failed] == [("failed", 0)] * 2 + [("cancelled", 0)] * 2
    (item,) = world.json("inbox")
    assert str(port) in item["detail"] and item["next"].endswith("job resume a b")
    world.model.play(*(reply for name in "abcd" for reply in only_for(f"<{name}>", FIX, "Fixed.")))
    world.run("job", "resume", "--failed", "--base-url", world.model.base_url)
    eventually(lambda: set(statuses(world).values()) == {"verified"})
    assert world.json("inbox") == []


def test_no_credit_is_one_item_and_holds_the_queue(own_jobs):
    world, names = own_jobs.world, list("abc")
    with world.model.failing(Reply(status=429, error_code="insufficient_quota")):
        held = world.json("run", "--file", jobs_file(world, *((name, "") for name in names)), exit_code=1)

    assert sorted((job["status"], job["attempts"]) for job in held) == [("needs_you", 0), ("queued", 0), ("queued", 0)]
    (item,) = world.json("inbox")
    assert "out of credit" in item["detail"]
    world.model.play(*(reply for name in names for reply in only_for(f"<{name}>", FIX, "Fixed.")))
    world.run(*item["next"].split()[1:])
    world.run("job", "wait", *names)


def test_a_fallback_takes_over_and_the_record_says_who_did_what(jobs):
    world = jobs.world
    limit = Reply(status=429, error_code="usage_limit_reached", headers={"retry-after": "7200"})
    world.model.play(calling("write_file", path="half.py", content=""), limit)
    with ScriptedModel() as spare:
        spare.play(FIX, "Fixed.")
        world.configure(
            f'[profiles.spare]\nbase-url = "{spare.base_url}"\nmodel = "other"\napi-key-env = "SPARE"\n'
            "[prices.other]\ninput = 1\noutput = 1\n"
        )
        world.env["SPARE"] = "spare-0123456789abcdef"
        assert "Did you mean 'spare'?" in world.refusal("run", *world.hosted, "--fallback", "spar", "Fix.")

        job = jobs.run("--fallback", "spare", "--max-attempts", "1", "--setup", 'test -z "$SPARE"')

    assert [(each["model"], each["changed"]) for each in job["worked_by"]] == [
        ("scripted", ["half.py"]),
        ("other", ["add.py"]),
    ]
    assert "429" in job["worked_by"][0]["handed_over_because"] and "half.py" in spare.requests[0].text
    assert spare.requests[0].headers["authorization"] == f"Bearer {world.env['SPARE']}"
    assert (job["status"], job["usage"]["cost_microusd"], job["unpriced"]) == ("verified", 220, True)
    assert job["name"] in world.run("report").stdout.splitlines()[-1]


def test_a_broken_fallback_fails_no_job(own_jobs):
    world = own_jobs.world
    world.model.play(FIX, "Fixed.")
    with ScriptedModel() as spare, spare.failing(Reply(status=404, error_code="model_not_found")):
        world.configure(f'[profiles.spare]\nbase-url = "{spare.base_url}"\nmodel = "mistyped"\n')
        with world.model.failing(OVERLOADED):
            job = own_jobs.run("--fallback", "spare", "--max-attempts", "1", "--detach")
            own_jobs.reaches(job, "paused")

        done = own_jobs.settled(job)

    assert (done["status"], done["attempts"], len(spare.requests)) == ("verified", 1, 1)
    assert [each["status"] for each in done["timeline"]] == ["paused", "verified"]


def test_a_set_up_that_has_passed_before_waits_for_the_network(jobs):
    world, offline = jobs.world, jobs.world.folder / "offline"
    setup = f"test ! -e {offline} || {{ echo 'npm error getaddrinfo EAI_AGAIN'; false; }}"
    world.model.play(FIX, "Fixed.", FIX, "Fixed.")
    jobs.run("--setup", setup)
    offline.touch()

    job = jobs.run("--setup", setup, "--detach")

    assert "EAI_AGAIN" in jobs.reaches(job, "paused")["reason"]
    offline.unlink()
    assert jobs.settled(job)["status"] == "verified"


def test_a_disk_that_fills_as_worktrees_are_made_holds_the_queue(world):
    with small_disk(world.state.parent, megabytes=24):
        Jobs(world)
        world.commit({"big.bin": bytes(range(256)) * 16_000})
        world.model.play(*(reply for name in "ab" for reply in only_for(f"<{name}>", FIX, "Fixed.")))
        world.run("kernel", "start")
        ballast = fill(world.state.parent, leaving_bytes=3_000_000)

        world.run("run", "--file", jobs_file(world, ("a", ""), ("b", "")), "--detach")

        (item,) = eventually(lambda: world.json("inbox"))
        assert item["kind"] == "disk" and str(world.state.parent) in item["detail"]
        assert {each["name"]: each["status"] for each in world.json("doctor", exit_code=1)}["disk"] == "fail"
        ballast.unlink()
        assert {(job["status"], job["attempts"]) for job in world.json("job", "wait", "a", "b")} == {("verified", 1)}
        assert world.json("inbox") == []
        world.run("kernel", "stop")


def test_a_disk_that_fills_under_a_working_agent_spends_no_attempt(world):
    with small_disk(world.state.parent, megabytes=16):
        jobs, model = Jobs(world), world.model
        model.play(FIX.model_copy(update={"hold": True}), FIX, "Fixed.")
        job = jobs.run("--detach", "--max-attempts", "1")
        model.wait_for_requests(1)

        ballast = fill(world.state.parent)
        model.release()

        assert [item["kind"] for item in eventually(lambda: world.json("inbox"))] == ["disk"]
        ballast.unlink()
        done = jobs.settled(job)
        assert (done["status"], done["attempts"]) == ("verified", 1)
        world.run("kernel", "stop")
