"""Sandboxed jobs and sessions, through the kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import CHECK, FIX
from tests.support.servers import Server
from tests.support.terminal import Terminal
from tests.support.world import calling, eventually, tool_results

# It ends only when it is killed, and has left its session and the attempt's tag behind.
HIDE = "env -i setsid sleep 98765 >/dev/null 2>&1 &"


def hidden_processes():
    return subprocess.run(["pgrep", "--exact", "--full", "sleep 98765"], capture_output=True).stdout.split()


def test_confined(jobs):
    """Guarantee 13. Every step that runs the job's code tries to write outside, and says who it is."""
    world = jobs.world
    escaped, given = world.folder / "escaped", world.folder / "given"
    given.mkdir()
    escape = f"touch {escaped} 2>/dev/null; echo $0 >> {given}/steps"
    world.commit({"step": f"#!/bin/sh\n{escape.replace('$0', '$1')}\n"})
    world.model.play(calling("terminal", command="sh step agent"), FIX, "Fixed.")
    flags = ["--sandbox", "--sandbox-write", given, "--setup", "sh step setup", "--prove", "--prove-budget", "0"]

    job = jobs.run(*flags, check=f"sh step check; {CHECK}")
    before_merge = (given / "steps").read_text().split()
    world.commit({"other.txt": "The target moves.\n"})
    jobs.verb("merge", job)

    assert (job["proof"]["grade"], job["refused"], job["sandbox"]["write"]) == ("proven", [], [str(given)])
    assert before_merge[:4] == ["setup", "check", "agent", "check"] and before_merge.count("setup") > 1
    assert (given / "steps").read_text().split()[len(before_merge) :] == ["setup", "check"]
    assert not escaped.exists()


def test_a_refusal_is_told_and_shown_and_resume_can_allow_it(jobs):
    world = jobs.world
    with Server() as service:
        fetch = f"curl --silent --fail --noproxy '' {service.url}"
        world.model.play(calling("terminal", command=f"{fetch}; touch /usr/x"), FIX, "Fixed.")
        host = f"localhost:{service.server_port}"

        job = jobs.run("--sandbox", "--max-attempts", "1", check=f"{fetch} && {CHECK}", exit_code=1)

        flags = [f"--sandbox-host {host}", "--sandbox-write /usr"]
        assert [each["flag"] for each in job["refused"]] == flags and "in a sandbox" in world.model.requests[0].text
        texts = [tool_results(world.model.requests[1])[0], world.run("job", "show", job["job_id"]).stdout]
        assert all(flag in " ".join(text.split()) for flag in flags for text in [*texts, world.run("report").stdout])

        jobs.verb("resume", job, "--sandbox-host", host, exit_code=None)
        job = jobs.settled(job)

    assert (job["status"], job["attempts"], job["refused"]) == ("verified", 1, [])


def test_a_check_whose_sandbox_would_not_start_has_not_failed(jobs):
    world, given = jobs.world, jobs.world.folder / "given"
    given.mkdir()
    world.model.play(FIX, Reply(text="Fixed.", hold=True))
    job = jobs.run("--sandbox", "--sandbox-read", given, "--detach")
    world.model.wait_for_requests(2)

    given.rmdir()
    world.model.release()

    job = jobs.settled(job)
    assert (job["status"], job["attempts"]) == ("needs_you", 1) and f"{given} does not exist" in job["reason"]


def test_job_shell_shows_what_the_agent_saw(jobs):
    world = jobs.world
    (world.home / "diary").write_text("private")
    world.model.play(calling("terminal", command="echo remembered > ~/note"), FIX, "Fixed.")
    job = jobs.run("--sandbox")

    ran = world.run("job", "shell", job["job_id"], stdin="cat ~/note ~/diary; exit 7", exit_code=7)
    assert ran.stdout == "remembered\n"

    terminal = Terminal(world, "job", "shell", job["job_id"])
    terminal.type("git log -1 --format=%an-$((6*7)); [[ $- == *m* ]] && echo job-con''trol\r")
    terminal.wait_for("job-control")
    assert "`job shell` is open" in world.refusal("job", "merge", job["job_id"])
    jobs.verb("resume", job, "--check", f"{CHECK} && true", exit_code=None)
    assert "`job shell` is open" in jobs.settled(job)["reason"]

    terminal.type("git commit -q --allow-empty -m 'By hand' && exit 3\r")
    assert "-42" in terminal.text and terminal.exit_code() == 3
    jobs.verb("resume", job, exit_code=None)
    assert jobs.settled(job)["status"] == "verified" and "By hand" in world.git("log", "--branches", "--format=%s")


def test_a_session_keeps_its_sandbox_and_its_commands_share_a_localhost(warm):
    serve = "python -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &"
    fetch = "curl --silent --retry 30 --retry-connrefused --retry-delay 1 localhost:8000/notes.txt"
    warm.model.play(calling("terminal", command=serve), calling("terminal", command=fetch), "Done.")
    warm.chat("--sandbox")
    warm.model.play(calling("terminal", command=f"touch {warm.folder}/escaped"), "Done.")
    warm.chat()

    assert tool_results(warm.model.requests[2])[1].startswith("hello") and not (warm.folder / "escaped").exists()
    assert "frozen with a sandbox" in warm.refusal("chat", "--session", warm.session, "--no-sandbox", "go")
    warm.run("session", "delete", warm.session)
    assert not list(warm.state.parent.glob(f"*.d/sandboxes/{warm.session}*"))


@pytest.mark.parametrize("end", ["timeout", "interrupt", "tool-host", "kernel"])
def test_no_process_outlives_its_turn(warm, end):
    command = calling("terminal", command=f"{HIDE} sleep 600", **({"timeout": 1} if end == "timeout" else {}))
    warm.model.play(command, Reply(hold=True) if end == "timeout" else "Done.")
    chat = warm.start_chat("--sandbox")
    eventually(lambda: hidden_processes() or len(warm.model.requests) > 1, "the command")

    if end == "timeout":
        warm.model.wait_for_requests(2)
    if end in ("timeout", "interrupt"):
        chat.signal(2)
    else:
        warm.kill(end)
    chat.finish(None)

    eventually(lambda: not hidden_processes() and not warm.attempt_processes(), "every process to end")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--sandbox-host", "a.test"], "need --sandbox"),
        (["--sandbox", "--sandbox-host", "localhost"], "needs a port"),
        (["--sandbox", "--sandbox-write", "missing"], "does not exist"),
        (["--sandbox", "--root", "~", "--in-place"], "would confine nothing"),
    ],
)
def test_a_sandbox_that_makes_no_sense_is_refused(warm, flags, said):
    assert said in warm.refusal("run", *warm.hosted, *flags, "go") and not warm.model.requests


def test_a_bubblewrap_that_is_killed_as_it_starts_leaves_no_process(warm):
    # The real one, held where its child waits for it, and killed once it has said that there is a child.
    os.mkfifo(said := warm.folder / "said")
    os.mkfifo(never := warm.folder / "never")
    script = f"""#!/bin/bash
(read -r _ < {said}; kill -KILL $$) &
exec {shutil.which("bwrap")} --info-fd 200 --userns-block-fd 201 "$@" 200> {said} 201<> {never}
"""
    (warm.bin / "bwrap").write_text(script)
    (warm.bin / "bwrap").chmod(0o755)

    assert "cannot start" in warm.refusal("chat", *warm.hosted, "--sandbox", "go")
    eventually(lambda: not warm.attempt_processes(), "bubblewrap's child to end")


def test_a_sandbox_that_cannot_start_is_refused_before_any_work(warm):
    warm.configure("[defaults]\nsandbox = true\n")
    no_bubblewrap = {"PATH": f"{warm.bin}:{os.path.dirname(sys.executable)}"}

    assert "apt install bubblewrap" in warm.refusal("run", *warm.hosted, "go", env=no_bubblewrap)

    # The real one, where it may make no namespace, as in a container.
    forbid = "echo 0 > /proc/sys/user/max_user_namespaces"
    inner = f'{forbid}; exec {shutil.which("bwrap")} "$@"'
    (warm.bin / "bwrap").write_text(f"#!/bin/sh\nexec unshare --map-root-user /bin/sh -c '{inner}' - \"$@\"\n")
    (warm.bin / "bwrap").chmod(0o755)
    refusal = warm.refusal("chat", *warm.hosted, "go")
    [found] = [each for each in warm.json("doctor", exit_code=1) if each["name"] == "sandbox"]

    assert "namespace" in refusal and "--security-opt" in refusal and found["fix"] in refusal
    assert not warm.model.requests and warm.git("branch", "--list", "job/*") == ""
