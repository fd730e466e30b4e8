"""The inbox across its causes, retention, and `doctor`."""

import json
import os
import sqlite3
from contextlib import closing

from supervisor_clients.commands.upkeep.doctor import logout
from tests.support import real_agents
from tests.support.fleet import Fleet
from tests.support.jobs import FIX
from tests.support.world import KEY, calling, eventually


def test_the_inbox_keeps_what_is_unsettled_and_retention_drops_only_the_rest(own_jobs):
    world = own_jobs.world
    fleet = Fleet(world)
    fleet.start("bad", "false").finish(1)
    fleet.start("good", "true").finish()
    world.model.play(FIX, "Fixed.", FIX, "Fixed.", "Hello.", "Named.", "One.", "Two.")
    cleaned, _ = own_jobs.run("--name", "cleaned"), own_jobs.run("--name", "unmerged")
    world.run("job", "clean", "--discard", "cleaned")
    settled = world.json("chat", *world.hosted, "Hi.")["session"]
    world.chat()
    world.run("retry", "--session", "unmet", "1")
    world.run("chat", "--session", "unmet", *world.hosted, "--check", "false", "Go.", exit_code=1)
    world.model.play(calling("terminal", command="touch began; sleep 600"))
    lost = world.start("chat", *world.hosted, "--authority", "full", "--json", "Go.")
    eventually((world.root / "began").exists)
    world.kill("kernel")
    lost = lost.finish(4).json["session"]
    world.run("kernel", "stop")

    world.run("kernel", "start", env={"AGENT_SUPERVISOR_KEEP": "0.001"})
    eventually(lambda: len(list(world.client.read_events())) < 10)

    sessions = [each["name"] for each in world.json("session", "list", "--all")]
    assert {lost, world.session, "unmet"} <= set(sessions) and not {settled, cleaned["session"]} & set(sessions)
    assert [job["name"] for job in world.json("job", "list")] == ["unmerged"]
    assert list(fleet.slots("--all")) == ["bad"]
    assert fleet.verb("wait", "--cursor", "1")["gap"]
    lane, stop, effect = world.json("inbox")
    assert [item["kind"] for item in (lane, stop, effect)] == ["lane", "stop", "effect"]
    world.run(*lane["next"].split()[1:])
    world.run("effect", "resolve", effect["id"], "--as", "applied")
    world.run("inbox", "ack", stop["id"])
    assert world.json("inbox") == []


def test_doctor_names_what_it_finds_and_a_damaged_database(world):
    real_agents.claude(world)
    (world.bin / "codex").write_text("#!/bin/sh\necho codex-cli 0.1.0\n")
    (world.bin / "codex").chmod(0o755)
    world.env["OPENAI_API_KEY"] = KEY

    healthy = world.run("doctor", "--json")

    found = {each["name"]: each for each in healthy.json}
    assert [found[name]["status"] for name in ("claude", "codex", "opencode", "database")] == [
        "ok",
        "warn",
        "note",
        "ok",
    ]
    assert found["claude-code plugin"]["fix"] == "agent-supervisor install claude-code"
    assert "OPENAI_API_KEY is set" in found["keys"]["detail"] and KEY not in healthy.stdout

    world.run("kernel", "stop")
    with closing(sqlite3.connect(world.state)) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'messages'")
    with world.state.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 64)
    assert {each["name"]: each["status"] for each in world.json("doctor", exit_code=1)}["database"] == "fail"


def test_doctor_knows_when_logging_out_would_end_the_kernel():
    session, manager = (
        "0::/user.slice/user-1000.slice/session-3.scope",
        "0::/user.slice/user-1000.slice/user@1000.service/x",
    )

    cases = [(session, True, True), (session, False, False), (manager, False, False), (manager, True, True)]

    assert [logout(*case).status for case in cases] == ["warn", "ok", "warn", "ok"]


def test_a_suggested_command_reaches_the_state_file_that_was_given(own_jobs):
    world = own_jobs.world
    world.model.play(FIX, "Fixed.")
    own_jobs.run("--name", "fix")
    Fleet(world).start("bad", "false").finish(1)
    given = ["--state", os.path.relpath(world.state, world.root)]
    elsewhere = {"AGENT_SUPERVISOR_STATE": "/dev/null/state.db"}
    ours = f"agent-supervisor --state {world.state}"

    def printed(*words):
        return world.run(*words, *given, env=elsewhere).stdout

    assert f"`{ours} job list`" in world.refusal(*given, "job", "show", "absent", env=elsewhere)
    assert f"{ours} job merge fix" in printed("job", "show", "fix")
    assert f"{ours} job merge fix" in printed("report")
    report = json.loads(printed("report", "--json"))
    merge, ack = report["jobs"][0]["next"], report["inbox"][0]["next"]
    page = printed("report", "--format", "html")
    assert merge in page and ack in page and f"$ {ack}\n" in printed("inbox")
    assert "--state" not in world.run("inbox", *given).stdout

    world.run("-c", f"{merge} && {ack}", program="/bin/sh", env=elsewhere, cwd=world.home)

    assert world.json("job", "show", "fix")["status"] == "merged" and world.json("inbox") == []
