"""Reading and acting on jobs over HTTP, and who may."""

import asyncio
import json
import os
import signal
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_gateway.web.review.lexing import coloured_lines
from supervisor_gateway.web.review.markdown import markdown_tree
from supervisor_gateway.web.review.once import Once
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ServiceLost, WrongStatus
from supervisor_proto.runtime.server.activity import Activity
from tests.support.jobs import CHECK, FIX, FIXED
from tests.support.web import Server
from tests.support.world import KEY, calling, eventually

STALE = "0123456789abcdef"


def restart(server):
    server.command.signal(signal.SIGKILL)
    server.command.finish(None)
    server.start().review()


def redeem(server, link, status=200):
    return server.get("/v1/token", status, headers={"Authorization": f"Bearer {link.rpartition('ticket=')[2]}"})


def test_only_review_lets_a_server_act_and_it_stores_no_key(jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.", "Noted.")
    job, server = jobs.run(), Server(world).start()
    folder, route = world.client.paths.folder, f"/v1/jobs/{job['job_id']}"
    assert redeem(server, server.link()) == {"token": (folder / "web-token").read_text()}

    link = server.review(job["name"])

    assert link.startswith(f"{server.url}/review#job={job['job_id']}&ticket=")
    assert redeem(server, link)["token"] == (folder / "web-act-token").read_text() != (folder / "web-token").read_text()
    assert stat.S_IMODE((folder / "web-act-token").stat().st_mode) == 0o600
    assert "has been used" in redeem(server, link, 401)["error"]
    old = server.review()
    for stub in folder.glob("ticket-*"):
        os.utime(stub, (0, 0))
    assert "expired" in redeem(server, old, 401)["error"]
    for target in ("/v1/jobs", route, f"{route}/diff", f"{route}/sources?path=add.py"):
        server.get(target, 401)
        assert server.get(target, headers=server.authorization) and server.get(target, headers=server.act_authorization)
    assert server.ask("POST", f"{route}/merge", {}, server.authorization).status == 403

    server.command.signal(signal.SIGTERM)
    server.command.finish()
    server.start()
    assert "Run `agent-supervisor review`" in server.act(job, "reply", 409, text="More.")["error"]
    server.review(env={"MODEL_KEY": f"{KEY}-of-the-morning"})
    server.act(job, "reply", text="More.")
    jobs.settled(job)

    assert world.model.requests[-1].headers["authorization"] == f"Bearer {KEY}-of-the-morning"
    stored = [path for path in world.state.parent.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"of-the-morning" in path.read_bytes()]
    revoked = server.act_authorization
    (folder / "web-act-token").unlink()
    assert server.ask("POST", f"{route}/merge", {}, revoked).status == 401


def test_a_public_url_admits_that_origin_and_no_other(warm):
    server = Server(warm).start()
    phone = {"Host": "desk.example", "Origin": "https://desk.example"}
    server.get("/v1/tasks", 403, headers=phone)
    for bad in ("desk.example", "ftp://desk.example", "https://desk.example/jobs", "https://desk.example:x"):
        assert "not a public address" in warm.refusal("review", "--public-url", bad, env=server.env)

    assert server.review("--public-url", "https://Desk.example:443/").startswith("https://desk.example/review#ticket=")

    server.get("/v1/tasks", headers=phone)
    server.get("/v1/tasks", headers={"Origin": phone["Origin"]})
    server.get("/v1/tasks", 403, headers=phone | {"Origin": "https://other.example"})
    server.get("/v1/tasks", 403, headers={"Host": "other.example"})


def test_an_act_is_refused_if_the_job_has_moved_and_happens_once(server, jobs):
    world = jobs.world
    long_claim = "It begins here. " + "word " * limits.JOB_CLAIM_CHARS
    world.model.play(FIX, "Fixed.", calling("write_file", path="more.py", content="x = 1\n"), long_claim)
    job = jobs.run()
    server.review()
    first = job["git"]["commit"]
    acts = {"reply": {"text": "No."}, "resume": {"settings": {"check": "true"}}, "merge": {}, "rebase": {}}
    for name, body in (acts | {"prove": {}, "cancel": {}, "discard": {}, "allow": {"approval_id": "a"}}).items():
        assert server.act(job, name, 409, commit=STALE, **body)["way_out"] == "reload"
    assert "`comit`" in server.act(job, "merge", 400, comit=STALE)["error"]
    assert "empty" in server.act(job, "reply", 400, text=" ")["error"]
    assert jobs.verb("show", job) == job

    reply = {"text": "Add more. " + "é" * limits.HTTP_BODY_BYTES, "commit": first[:8], "request_id": uuid.uuid4().hex}
    server.act(job, "reply", **reply)
    second = jobs.settled(job)["git"]["commit"]

    assert server.act(job, "reply", **reply)["attempts"] == 2
    assert server.job(job)["claim"] == long_claim
    assert [file["path"] for file in server.job(job, "/diff")["files"]] == ["add.py", "more.py"]
    assert [file["path"] for file in server.job(job, f"/diff?since={first}")["files"]] == ["more.py"]
    assert server.job(job, f"/diff?commit={first}", 409) and server.job(job, "/diff?since=--output=x", 404)

    world.git("-C", job["worktree"], "commit", "--allow-empty", "--message", "By hand")
    assert [server.act(job, name, 409, commit=second)["way_out"] for name in ("merge", "discard")] == ["rebase"] * 2
    server.act(job, "rebase", commit=second)
    merge = {"commit": jobs.settled(job)["git"]["commit"], "squash": True}
    clicks = [server.send("POST", f"/v1/jobs/{job['job_id']}/merge", merge, server.act_authorization) for _ in range(2)]

    assert [click().body["status"] for click in clicks] == ["merged", "merged"]
    events = world.client.read_events(task="jobs", lane=job["name"])
    assert [event.to_status for event in events].count("merging") == 1
    assert (world.root / "add.py").read_text() == FIXED and "attempt" not in world.git("log", "--format=%s")
    assert server.job(job)["group"] == "landed"


def test_a_merge_outlives_its_request_and_its_failure_is_kept(server, jobs):
    world = jobs.world
    world.model.play(FIX, "Fixed.")
    job = jobs.run(check=f"if [ -e theirs ]; then read line < {world.folder}/gate; echo $line; false; else {CHECK}; fi")
    os.mkfifo(world.folder / "gate")
    world.commit({"theirs": ""})
    server.review()
    headers = server.act_authorization | {"Prefer": "respond-async"}

    assert (
        server.ask("POST", f"/v1/jobs/{job['job_id']}/merge", {"request_id": uuid.uuid4().hex}, headers).status == 202
    )
    assert server.job(job)["merge"]["state"] == "running"
    (world.folder / "gate").write_text("the two disagree\n")

    failure = eventually(lambda: server.job(job)["merge"]["failure"], "the merge to fail")
    assert failure["way_out"] == "rebase" and "the two disagree" in failure["output"]
    assert server.act(job, "discard")["discarded"] and not os.path.exists(job["worktree"])
    assert job["job_id"] not in json.dumps(server.get("/v1/jobs", headers=server.authorization))


def test_jobs_that_a_login_stopped_are_resumed_together(server, jobs):
    jobs.world.model.play(Reply(status=401), "Done.")
    job = jobs.run(check=None, exit_code=1)
    server.review()

    resumed = server.ask("POST", "/v1/resume-stopped", None, server.act_authorization).body

    assert job["job_id"] in [row["job_id"] for row in resumed] and jobs.settled(job)["status"] == "unverified"


def test_an_act_that_is_sent_again_to_a_new_server_is_done_once(jobs):
    world, server = jobs.world, Server(jobs.world).start()
    engine = f'base-url = "{world.model.base_url}"\nmodel = "scripted"\napi-key-env = "MODEL_KEY"'
    world.configure(f'[projects."{world.root}"]\n{engine}\nask = true\n')
    world.model.play("Done.", calling("terminal", command="touch made"), "Made.")
    queuing = {"request_id": uuid.uuid4().hex, "project": str(world.root), "prompt": "Make it."}
    server.review()
    (job,) = server.ask("POST", "/v1/jobs", queuing, server.act_authorization).body
    jobs.settled(job)
    on_screen = {"commit": server.job(job)["git"]["commit"] or "0" * 40}
    resuming = on_screen | {"request_id": uuid.uuid4().hex, "settings": {"max_attempts": 9}}
    server.act(job, "resume", **resuming)
    (approval,) = eventually(lambda: server.job(job)["approvals"], "an approval")
    allowing = on_screen | {"request_id": uuid.uuid4().hex, "approval_id": approval["approval_id"]}
    server.act(job, "allow", **allowing)
    jobs.reaches(job, "unverified")
    revision = server.job(job)["revision"]

    restart(server)

    (again,) = server.ask("POST", "/v1/jobs", queuing, server.act_authorization).body
    assert again["job_id"] == job["job_id"]
    assert server.act(job, "resume", **resuming)["revision"] == revision
    assert server.act(job, "allow", **allowing)["revision"] == revision


def test_a_cancel_that_is_sent_again_to_a_new_server_spares_the_resumed_job(jobs):
    world, server = jobs.world, Server(jobs.world).start()
    world.model.play(calling("terminal", command="touch one"), calling("terminal", command="touch two"))
    job = jobs.run("--ask", "--detach", check=None)
    server.review()
    jobs.reaches(job, "needs_you")
    cancelling = {"request_id": uuid.uuid4().hex}
    assert server.act(job, "cancel", **cancelling)["status"] == "cancelled"
    jobs.verb("resume", job)
    jobs.reaches(job, "needs_you")

    restart(server)

    assert server.act(job, "cancel", **cancelling)["status"] == "needs_you"


@pytest.mark.parametrize(("error", "times"), [(ServiceLost, 2), (WrongStatus, 1)])
def test_a_refusal_is_remembered_and_an_unknown_outcome_is_not(error, times):
    tries = []

    def act():
        tries.append(error)
        raise error("It went wrong.")

    async def send_twice():
        once = Once(Activity(0))
        for _ in range(2):
            await asyncio.wait([once.start("key", act, remember=True)])

    # In a thread, since Playwright may have left an event loop running in this one.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, send_twice()).result()

    assert len(tries) == times


def test_a_refusal_is_lifted_once_by_its_flag_and_by_no_other(jobs):
    server = Server(jobs.world).start()
    touch = calling("terminal", command="touch made")
    jobs.world.model.play(touch, "It was refused.", touch, "Made.")
    job = jobs.run("--in-place", check=None)
    (refusal,) = server.job(job)["refused"]
    server.review()
    assert "no refusal" in server.act(job, "resume", 400, lift=["--authority full"])["error"]

    lifting = {"request_id": uuid.uuid4().hex, "lift": [refusal["flag"]]}
    server.act(job, "resume", **lifting)

    assert jobs.settled(job)["amendments"][0]["after"] == "'touch made'"
    assert [file["path"] for file in server.job(job, "/diff")["files"]] == ["made"]
    revision = server.job(job)["revision"]
    restart(server)
    assert server.act(job, "resume", **lifting)["revision"] == revision


def test_a_lift_and_a_merge_that_were_done_are_not_refused_when_sent_again(server, jobs):
    world = jobs.world
    (outside := world.folder / "outside").mkdir()
    world.model.play(FIX, "Fixed.")
    job = jobs.run("--sandbox", "--sandbox-read", outside, "--prove")
    server.review()
    commits = {job["job_id"]: world.git("rev-parse", job["branch"]).strip()}

    # Each has a new id, as it would to a server that has restarted.
    lift = {"lift": [f"--sandbox-read {outside}"]}
    answer = server.ask("POST", f"/v1/jobs/{job['job_id']}/resume", lift, server.act_authorization)
    assert "no refusal" not in str(answer.body)
    assert jobs.settled(job)["proof"]["grade"] == "proven"
    for _ in range(2):
        answer = server.ask("POST", "/v1/merge-proven", {"commits": commits}, server.act_authorization)
        assert [each["not_merged"] for each in answer.body] == [None]


def test_markdown_gives_only_harmless_elements():
    text = "<script>x</script> [a](javascript:alert(1)) [b](/v1/token) ![c](https://example.invalid/c.png)"

    (paragraph,) = markdown_tree(text)

    assert paragraph["children"] == [
        "<script>x</script> [a](javascript:alert(1)) ",
        {"tag": "span", "children": ["b"]},
        " ",
        {"tag": "a", "children": ["Image: c"], "href": "https://example.invalid/c.png"},
    ]
    assert json.dumps(markdown_tree("> " * 5000 + "*" * 5000 + "deep" + "*" * 5000))
    assert json.dumps(markdown_tree("*" * 5000 + "deep" + "*" * 5000))


def test_colour_never_changes_a_line():
    text = '\ufeff\n\ns = """\r\nif\rx\r\n"""\t# é\x0c\nreturn'

    for path in ("a.py", "a.rs", "a.md", "a.html", "Makefile", "unknown.zzz"):
        lines = coloured_lines(path, text)
        assert ["".join(piece for _, piece in line) for line in lines] == text.split("\n")
    assert coloured_lines("a.py", text)[3] == [["string", "if\rx\r"]]
