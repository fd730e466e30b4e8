"""The real agents on the board and in the tree, with nothing but their own files to go by."""

import json

import pytest

from supervisor_agents.harnesses.turns import turns
from supervisor_agents.scripted.script import Reply
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from tests.support import real_agents
from tests.support.fleet import kill
from tests.support.terminal import Terminal
from tests.support.world import KEY, calling, eventually

SILENT = "until [ -e go ]; do sleep 0.1; done"


def in_the_tree(world):
    return [each for each in world.json("agents", "--live")["running"] if each["cwd"] == str(world.root)]


@pytest.mark.parametrize(
    ("name", "arguments", "call", "model_name"),
    [
        ("claude", ["-p", "go", "--allowedTools", "Bash", "--model", "m1"], calling("Bash", command=SILENT), "m1"),
        ("codex", ["exec", "go"], calling("exec_command", cmd=SILENT, yield_time_ms=30_000), "mock-model"),
        ("opencode", ["run", "go"], calling("bash", command=SILENT, description="Waits"), "m"),
    ],
)
@pytest.mark.slow_for("opencode")
def test_a_real_agent_is_found_once_and_its_silent_tool_is_work(fleet, name, arguments, call, model_name):
    world = fleet.world
    getattr(real_agents, name)(world)
    world.model.play(call, Reply(text="Done.", hold=True))
    world.run("kernel", "start")
    lane = fleet.start("agent", name, *arguments, env={"AGENT_SWITCHBOARD_STALL_AFTER": "1"})

    slot = eventually(lambda: (slot := fleet.reaches("agent", "WORKING_TOOL"))["activity_s"] >= 2 and slot)
    assert (slot["phase"], slot["last_tool"]) == ("tool", call.calls[0].tool)
    wrapper, agent = in_the_tree(world)
    assert (wrapper["kind"], agent["kind"], agent["model"]) == ("agent_dispatch", name, model_name)
    assert (agent["pid"], agent["parents"], agent["lane"]) == (slot["pid"], [wrapper["id"]], "agent")

    world.write({"go": ""})
    eventually(lambda: fleet.reaches("agent", "RUNNING")["phase"] == "model")
    # One call of ten has ended, and the next may have been counted as begun.
    assert eventually(lambda: (in_the_tree(world)[1]["usage"] or {}).get("output_tokens")) in (10, 11)
    world.model.wait_for_requests(2)
    world.model.release()
    lane.finish()

    (history,) = [
        each for harness in registry.harnesses() for each in harness.histories(observer_settings(world.env), 0)
    ]
    *_, (stop, _) = turns(history())
    assert (stop.request, stop.earlier_requests, stop.final_message) == ("go", [], "Done.")
    assert stop.tools_used == [call.calls[0].tool]


def _claude(world):
    real_agents.claude(world)
    trusted = {"projects": {str(world.root): {"hasTrustDialogAccepted": True}}}
    settled = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
    (world.home / ".claude.json").write_text(json.dumps(trusted | settled))
    call = calling("Bash", command=f"touch asked; {SILENT}").model_copy(update={"when": '"Bash"'})
    return ["claude", "--permission-mode", "default", "go"], call, "Do you want to proceed?"


def _codex(world):
    real_agents.codex(world, f'[projects."{world.root}"]\ntrust_level = "trusted"\n')
    leave = {"sandbox_permissions": "require_escalated", "justification": "May I?", "yield_time_ms": 250}
    call = calling("exec_command", cmd="touch asked", **leave).model_copy(update={"when": "exec_command"})
    return ["codex", "-a", "on-request", "-s", "read-only", "go"], call, "Would you like to run"


def _opencode(world):
    real_agents.opencode(world, permission={"bash": "ask"})
    call = calling("bash", command=f"touch asked; {SILENT}", description="Waits")
    return ["opencode", "--prompt", "go"], call, "Permission required"


@pytest.mark.parametrize(
    ("set_up", "then"), [(_claude, "WORKING_TOOL"), (_codex, "RUNNING"), (_opencode, "WORKING_TOOL")]
)
@pytest.mark.slow
def test_a_real_permission_prompt_is_waiting_input_until_it_is_answered(fleet, set_up, then):
    world = fleet.world
    (name, *arguments), call, question = set_up(world)
    world.model.play(call, Reply(text="Done.", repeat=True))
    dispatch = ["--task", fleet.task, "--lane", "agent", "--exec", name, "--", *arguments]
    terminal = Terminal(world, *dispatch, program="agent-dispatch")

    terminal.wait_for(question)
    assert fleet.reaches("agent", "WAITING_INPUT")["last_event"] == "permission_request"
    assert [(each["kind"], each["interactive"]) for each in in_the_tree(world)[1:]] == [(name, True)]
    terminal.type("\r")
    terminal.wait_for(lambda _: (world.root / "asked").exists())
    kill(fleet.reaches("agent", then)["pid"], terminal.child.pid)
