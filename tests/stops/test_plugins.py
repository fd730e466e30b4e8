"""The real agents, each with our plugin installed by our command."""

import json
import os
import urllib.request
from pathlib import Path

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.ports import free_port
from tests.support.stops import DONE, PUNT, REQUEST
from tests.support.world import PATIENCE_S, eventually

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture
def user(warm):
    return warm


def punts(count):
    return [f"{PUNT} That would be step {number}." for number in range(count)]


def outcomes(world):
    session = (world.root / ".supervisor" / "current_session").read_text().strip()
    return [each["outcome"] for each in world.json("judge", "log", "--session", session)]


def run_agent(world, name, *args):
    return world.run(*args, program=world.bin / name)


@pytest.mark.parametrize(
    ("name", "target", "flags"),
    [("claude", "claude-code", ["-p"]), ("codex", "codex", ["exec"])],
    ids=["claude", "codex"],
)
def test_an_early_stop_is_sent_back_and_one_that_never_finishes_ends_at_the_budget(user, name, target, flags):
    getattr(real_agents, name)(user)
    user.run("install", target)

    user.model.play(PUNT, DONE)
    assert DONE in run_agent(user, name, *flags, REQUEST).stdout
    assert "[Supervisor]" in user.model.requests[1].text
    assert outcomes(user) == ["nudged", "let_go"]

    user.model.play(*punts(4))
    run_agent(user, name, *flags, REQUEST)
    assert outcomes(user) == ["nudged"] * 3 + ["out_of_budget"]

    user.model.play(PUNT)
    user.env["AGENT_SUPERVISOR_STATE"] = str(user.root / "notes.txt")
    assert PUNT in run_agent(user, name, *flags, REQUEST).stdout
    assert len(user.model.requests) == 7


@pytest.mark.parametrize("way", ["install", "marketplace", "both"])
def test_claude_codes_commands_take_their_words_as_text(user, way):
    real_agents.claude(user)
    if way != "install":
        run_agent(user, "claude", "plugin", "marketplace", "add", REPOSITORY)
        run_agent(user, "claude", "plugin", "install", "supervisor@agent-supervisor")
    if way != "marketplace":
        user.run("install", "claude-code")
    user.model.play("Noted.")

    run_agent(user, "claude", "-p", "/supervisor:goal --check 'test \"$(echo 1)\" = 1'")

    assert "0 of 16 used" in user.model.requests[0].text
    assert outcomes(user) == ["let_go"]
    assert user.json("goal")["goal"]["check"] == 'test "$(echo 1)" = 1'


class OpenCodeServer:
    """`opencode run` leaves before a nudge could be answered, so this drives the server that its TUI uses."""

    def __init__(self, world):
        self.port = free_port()
        server = world.start("serve", "--port", self.port, program=world.bin / "opencode")
        eventually(lambda: "listening" in server.stdout)

    def post(self, path, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=PATIENCE_S) as response:
            return json.load(response)

    def start(self, text):
        session = self.post("/session", {})["id"]
        self.post(f"/session/{session}/message", {"parts": [{"type": "text", "text": text}]})
        return session


def test_opencode_is_sent_back_ends_at_the_budget_and_has_its_tools_and_commands(user):
    real_agents.opencode(user)
    user.run("install", "opencode")
    opencode = OpenCodeServer(user)

    def settles_at(session, expected):
        eventually(lambda: [each["outcome"] for each in user.json("judge", "log", "--session", session)] == expected)

    user.model.play(PUNT, DONE)
    settles_at(opencode.start(REQUEST), ["nudged", "let_go"])
    user.model.play(*punts(4))
    settles_at(opencode.start(REQUEST), ["nudged"] * 3 + ["out_of_budget"])
    assert len(user.model.requests) == 6

    offered = {tool["function"]["name"] for tool in user.model.requests[0].body["tools"]}
    assert offered >= {"supervisor", "set_supervisor", "supervisor_goal", "supervisor_retry", "supervisor_train"}
    calls = [
        {"tool": "supervisor_retry", "arguments": {"budget": "7"}},
        {"tool": "supervisor_goal", "arguments": {"condition": "--check 'touch ran'"}},
    ]
    user.model.play(Reply(calls=calls), DONE, "Noted.")
    session = opencode.start("Set the budget to seven.")
    settles_at(session, ["let_go"])
    assert "for the user to type" in user.model.requests[-1].text
    opencode.post(f"/session/{session}/command", {"command": "supervisor:goal", "arguments": "--check true"})
    assert "0 of 7 used" in user.model.requests[-1].text
    settles_at(session, ["let_go"] * 2)


@pytest.mark.parametrize("scope", ["user", "project"])
def test_installing_twice_and_uninstalling_leaves_other_settings_as_they_were(user, scope):
    real_agents.codex(user, f'# Mine.\n[projects."{user.root}"]\ntrust_level = "trusted"\n')
    base = user.home if scope == "user" else user.root
    theirs = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}
    files = {base / ".claude" / "settings.json": theirs, base / ".codex" / "hooks.json": {"hooks": theirs["hooks"]}}
    for path, settings in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"\xef\xbb\xbf" + json.dumps(settings, indent=4).replace("\n", "\r\n").encode())
    config = (user.home / ".codex" / "config.toml").read_text()

    for target in ("claude-code", "codex", "opencode"):
        changed = user.json("install", target, "--scope", scope)["changed"]
        assert any(str(Path(user.env["PATH"].split(os.pathsep)[1])) in Path(path).read_text() for path in changed)
        assert target != "codex" or "trusted_hash" in Path(changed[-1]).read_text()
        assert user.json("install", target, "--scope", scope)["changed"] == []
        assert sorted(user.json("uninstall", target, "--scope", scope)["changed"]) == sorted(changed)

    assert {path: json.loads(path.read_bytes()) for path in files} == files
    assert (user.home / ".codex" / "config.toml").read_text().strip() == config.strip()


def test_settings_that_cannot_be_read_are_named_and_left(user):
    settings = user.home / ".claude" / "settings.json"
    settings.parent.mkdir()
    settings.write_text('{"model": "half')

    assert "settings.json is not valid JSON" in user.refusal("install", "claude-code")
    assert settings.read_text() == '{"model": "half'
    assert "NOT TRUSTED" in user.run("install", "codex").stdout


def test_the_service_unit_runs_the_server_by_absolute_path(user):
    (unit,) = user.json("install", "service", "--state", "100% $mine.db", env={"CODEX_HOME": "/c"})["changed"]

    start = next(line for line in Path(unit).read_text().splitlines() if line.startswith("ExecStart="))
    assert start.startswith('ExecStart="/') and start.endswith('/100%% $$mine.db" "serve"')
    assert '"CODEX_HOME=/c"' in Path(unit).read_text() and "MODEL_KEY" not in Path(unit).read_text()
    assert user.json("uninstall", "service")["changed"] == [unit]
