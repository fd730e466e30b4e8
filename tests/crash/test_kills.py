"""SIGKILL of each process in mid-turn. The model's request log, the disk and the process table are the witnesses."""

import sqlite3
from contextlib import closing

import psutil
import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_proto.runtime.rpc import daemon
from supervisor_proto.runtime.system import crash_points
from tests.support import real_agents
from tests.support.world import calling, eventually

APPEND = "echo x >> f; sleep 30"


def statuses(world):
    return [effect["status"] for effect in world.json("effect", "list", "--session", world.session)]


def test_journal_first(world):
    """The model and the tool each look at the database, through a connection of their own, as they are called."""
    look = f"import sqlite3; print(sqlite3.connect('file:{world.state}?mode=ro', uri=True).execute('{{}}').fetchall())"
    pending = look.format("SELECT count(*) FROM effects WHERE pending")
    world.model.play(Reply(hold=True, calls=calling("terminal", command=f'python -c "{pending}"').calls), "Done.")
    chat = world.start_chat("--authority", "full")

    world.model.wait_for_requests(1)
    database = sqlite3.connect(f"file:{world.state}?mode=ro", uri=True)
    assert database.execute("SELECT count(*) FROM attempts WHERE running").fetchall() == [(1,)]
    world.model.release()

    assert chat.finish().json["effects"][0]["result"] == "[(1,)]\n[exit code 0]"


def test_never_twice(world):
    world.model.play(calling("terminal", command=APPEND), "Understood.", "Fine.", "Fine.")
    chat = world.start_chat("--authority", "ask")
    world.run("approval", "allow", world.waiting_approval().approval_id)
    eventually(lambda: world.attempt_processes("sleep"))

    # With the client gone too, no next kernel starts: the tool host alone must end the command.
    psutil.Process(chat.process.pid).suspend()
    world.kill("kernel")
    eventually(lambda: not world.attempt_processes())
    psutil.Process(chat.process.pid).resume()

    assert chat.finish(exit_code=4).json["status"] == "outcome_unknown"
    (pending,) = world.json("effect", "pending")
    assert (pending["arguments"], pending["status"]) == ({"command": APPEND}, "outcome_unknown")
    world.chat(prompt="continue")
    assert APPEND in world.model.requests[1].text
    assert "may have run" in world.model.requests[1].text
    assert (world.root / "f").read_text() == "x\n"

    assert "effect resolve" in world.refusal("session", "delete", world.session)
    assert world.json("effect", "resolve", pending["effect_id"], "--as", "applied")["status"] == "resolved_applied"
    assert world.json("effect", "pending") == []
    assert "resolved_applied" in world.refusal("effect", "resolve", pending["effect_id"], "--as", "not-applied")
    assert "nothing to retry" in world.refusal("effect", "retry", pending["effect_id"])
    assert (world.root / "f").read_text() == "x\n"


@pytest.mark.parametrize(("victim", "effect"), [("engine", "failed"), ("tool-host", "outcome_unknown")])
def test_a_service_killed_during_a_command(warm, victim, effect):
    warm.model.play(calling("terminal", command=APPEND), "Next turn.")
    chat = warm.start_chat("--authority", "full")
    eventually((warm.root / "f").exists)

    warm.kill(victim)

    result = chat.finish(exit_code=4).json
    assert (statuses(warm), result["git"]["changed"]) == ([effect], ["f"])
    assert warm.attempt_processes() == []
    assert len(warm.model.requests) == 1
    assert warm.chat()["text"] == "Next turn."
    assert APPEND in warm.model.requests[1].text


def test_each_of_our_processes_killed_during_a_model_call(warm):
    for count, victim in enumerate(["kernel", "engine", "tool-host"], start=1):
        warm.model.play(Reply(text=f"Before the {victim} died.", hold=True))
        chat = warm.start_chat()
        warm.model.wait_for_requests(count)
        eventually(lambda: victim in "".join(entry.text for entry in warm.client.read_log(warm.session)))  # noqa: B023

        warm.kill(victim)

        assert victim.replace("-", " ") in chat.finish(exit_code=4).json["error"]
        warm.model.wait_until(lambda: not any(request.is_open for request in warm.model.requests))
        assert len(warm.model.requests) == count

    warm.model.play("Whole.")
    warm.chat()
    assert warm.messages() == [("user", "go"), ("assistant", "Whole.")]
    assert "Before the kernel died." in warm.run("session", "log", warm.session).stdout


def test_an_external_agent_and_its_command_end_with_the_kernel_or_the_engine(warm):
    claude = real_agents.claude(warm)
    for count, victim in enumerate(["kernel", "engine"], start=1):
        warm.model.play(calling("Bash", command=f"touch {victim}; sleep 60"))
        chat = warm.start_chat("--authority", "full", engine=claude)
        eventually((warm.root / victim).exists)

        warm.kill(victim)

        result = chat.finish(exit_code=4).json
        assert (result["agent"]["name"], result["git"]["changed"]) == ("Claude Code", [victim])
        assert warm.attempt_processes() == []
        assert len(warm.model.requests) == count

    warm.model.play("Back.")
    assert warm.chat(engine=[])["text"] == "Back."


@pytest.mark.parametrize(
    ("point", "status", "content"),
    [
        ("after_dispatch", "resolved_not_applied", "hello\n"),
        ("before_rename", "resolved_not_applied", "hello\n"),
        ("after_rename", "resolved_applied", "bye\n"),
        ("before_receipt", "resolved_applied", "bye\n"),
    ],
)
def test_a_kill_on_either_side_of_a_write_is_settled_from_the_disk(world, point, status, content):
    world.model.play(calling("write_file", path="notes.txt", content="bye\n"), "Next.")

    result = world.chat("--authority", "edit", env={crash_points.VARIABLE: point}, exit_code=4)

    assert [(effect["status"], effect["resolved_by"]) for effect in result["effects"]] == [(status, "evidence")]
    assert (world.root / "notes.txt").read_text() == content
    assert sorted(path.name for path in world.root.iterdir()) == [".git", "notes.txt"]
    world.chat()
    assert f"write_file notes.txt: {status}" in world.model.requests[1].text


@pytest.mark.parametrize(
    ("call", "point", "status", "left"),
    [
        (
            calling("move_file", path="notes.txt", destination="new.txt"),
            "after_rename",
            "resolved_applied",
            ["new.txt"],
        ),
        (calling("delete_file", path="notes.txt"), "before_rename", "resolved_not_applied", ["notes.txt"]),
    ],
)
def test_a_kill_during_a_move_or_a_deletion_is_settled_from_the_disk(world, call, point, status, left):
    world.model.play(call)

    result = world.chat("--authority", "edit", env={crash_points.VARIABLE: point}, exit_code=4)

    assert [(effect["status"], effect["resolved_by"]) for effect in result["effects"]] == [(status, "evidence")]
    assert sorted(path.name for path in world.root.iterdir()) == [".git", *left]


def test_a_write_that_the_disk_cannot_settle_waits_for_a_person_who_may_retry_it(world):
    world.model.play(Reply(hold=True, calls=calling("write_file", path="notes.txt", content="bye\n").calls), "Next.")
    chat = world.start_chat("--authority", "edit", env={crash_points.VARIABLE: "before_receipt"})
    world.model.wait_for_requests(1)
    psutil.Process(chat.process.pid).suspend()
    world.model.release()
    eventually(lambda: not world.client.kernel_status())
    world.write({"notes.txt": "edited by hand\n"})

    (unknown,) = world.json("effect", "pending")
    retried = world.json("effect", "retry", unknown["effect_id"])

    assert (retried["status"], retried["retry_of"]) == ("succeeded", unknown["effect_id"])
    assert (world.root / "notes.txt").read_text() == "bye\n"
    assert statuses(world) == ["outcome_unknown", "succeeded"]
    assert "already retried" in world.refusal("effect", "retry", unknown["effect_id"])
    world.chat()
    assert "write_file notes.txt: succeeded" in world.model.requests[1].text


def test_a_crash_never_means_yes(world):
    world.model.play(*[calling("terminal", command="touch ran")] * 2)
    unanswered = world.start_chat("--authority", "ask", env={crash_points.VARIABLE: "after_approval"})
    approval = world.waiting_approval()
    world.kill("kernel")
    unanswered.finish(exit_code=4)
    assert "withdrawn" in world.refusal("approval", "allow", approval.approval_id)

    answered = world.start_chat()
    world.run("approval", "allow", world.waiting_approval().approval_id)
    answered.finish(exit_code=4)

    assert statuses(world) == ["cancelled", "cancelled"]
    assert not (world.root / "ran").exists()


@pytest.mark.parametrize(
    ("point", "exit_code", "requests", "messages"),
    [("after:attempts.lifecycle.accept_turn", 4, 0, 0), ("after:attempts.lifecycle.finish", 0, 1, 2)],
)
def test_a_client_that_sends_its_turn_again_after_a_crash_runs_nothing(world, point, exit_code, requests, messages):
    world.model.play(Reply(text="Once.", repeat=True))

    world.chat(env={crash_points.VARIABLE: point}, exit_code=exit_code)

    assert (len(world.model.requests), len(world.messages())) == (requests, messages)


def test_fenced(world):
    """An engine that thaws after its lease has expired has an answer and a command ready. Neither counts."""
    world.model.play(Reply(text="Late.", hold=True, calls=calling("terminal", command="touch ran").calls), "Fresh.")
    chat = world.start_chat("--authority", "full", "--lease", "60")
    world.model.wait_for_requests(1)
    engine = psutil.Process(world.pid_of("engine"))

    # The lease is cut short behind the kernel's back, so that the late frames reach it before its own timer fires.
    engine.suspend()
    with closing(sqlite3.connect(world.state)) as database, database:
        database.execute("UPDATE attempts SET lease_expires_ms = 1")
    world.model.release()
    engine.resume()

    assert "lease expired" in chat.finish(exit_code=4).json["error"]
    assert statuses(world) == []
    assert not (world.root / "ran").exists()
    assert world.chat()["text"] == "Fresh."


def test_a_client_uses_the_kernel_that_a_killed_client_was_starting(warm, monkeypatch):
    warm.run("kernel", "start")
    # That kernel begins to listen only after this client has looked twice, and has launched one of its own.
    first_looks, is_listening = [False, False], daemon.is_listening
    monkeypatch.setattr(
        daemon, "is_listening", lambda *where: first_looks.pop() if first_looks else is_listening(*where)
    )
    monkeypatch.setenv("HOME", str(warm.home))

    assert daemon.ensure_running(warm.client.paths, "kernel", "supervisor_kernel") is False
