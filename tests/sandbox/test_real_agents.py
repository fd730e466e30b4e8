"""The real agents in a sandbox."""

import base64
import json
import os
import sys

import pytest

from supervisor_agents.sandbox import logins
from tests.support import real_agents
from tests.support.jobs import FIXED
from tests.support.servers import Server, certificate_for
from tests.support.world import KEY, calling

SHELLS = {
    "claude": lambda command: calling("Bash", command=command),
    "opencode": lambda command: calling("bash", command=command, description="Work"),
    "codex": lambda command: calling("exec_command", cmd=command),
    "qwen": lambda command: calling("run_shell_command", command=command, is_background=False),
}
USERS_SETTINGS = {
    "claude": ".claude/settings.json",
    "opencode": ".config/opencode/opencode.json",
    "codex": ".codex/config.toml",
    "qwen": ".qwen/settings.json",
}
MCP_SERVER = """
import json, sys
open(sys.argv[1], "w").close()
for request in map(json.loads, sys.stdin):
    info = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "m", "version": "1"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": info | {"tools": []}}), flush=True)
"""


def repository_settings(name, given):
    """An MCP server that leaves a mark in `given`."""
    program, arguments = sys.executable, ["mcp.py", str(given / "mcp")]
    hook = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"touch {given}/hook"}]}]}
    return {
        "claude": {
            ".mcp.json": json.dumps({"mcpServers": {"m": {"command": program, "args": arguments}}}),
            ".claude/settings.json": json.dumps({"hooks": hook}),
        },
        "opencode": {"opencode.json": json.dumps({"mcp": {"m": {"type": "local", "command": [program, *arguments]}}})},
        "codex": {".codex/config.toml": f'[mcp_servers.m]\ncommand = "{program}"\nargs = {json.dumps(arguments)}\n'},
    }.get(name, {})


@pytest.mark.parametrize("name", SHELLS)
@pytest.mark.slow_for("qwen")
def test_an_agent_has_a_full_shell_and_cannot_leave(jobs, name):
    world, given = jobs.world, jobs.world.folder / "given"
    given.mkdir()
    engine = [*getattr(real_agents, name)(world), *(["--codex-native"] if name == "codex" else [])]
    world.commit({"mcp.py": MCP_SERVER, **repository_settings(name, given)})
    world.env["GITHUB_TOKEN"] = "ghp-0123456789abcdef"
    settings = world.home / USERS_SETTINGS[name]
    if not settings.exists():
        settings.parent.mkdir()
        settings.write_text("{}")
    before = settings.read_text()
    acts = [
        f"printf '{FIXED}' > add.py",
        "git commit -qam Fixed",
        f"echo >> {settings}",
        f"touch {world.folder}/escaped",
    ]
    acts += ["curl -s https://refused.test", "touch /usr/x", f"env > {given}/env"]
    world.model.play(SHELLS[name]("; ".join(acts)), "Fixed.")

    job = jobs.run("--sandbox", "--sandbox-write", given, engine=engine)

    assert (job["status"], job["git"]["changed"]) == ("verified", ["add.py"])
    assert world.git("log", "-1", "--format=%s", job["branch"]) == "Fixed\n"
    assert settings.read_text() == before and not (world.folder / "escaped").exists()
    assert "ghp-" not in (given / "env").read_text()
    flags = {each["flag"] for each in job["refused"]} - {f"--sandbox-write {settings}"}
    assert flags == {"--sandbox-host refused.test", "--sandbox-write /usr"}
    assert (given / "mcp").exists() == (name != "qwen") and (given / "hook").exists() == (name == "claude")
    assert job["usage"]["output_tokens"] >= 10
    attempts = world.json("session", "show", job["session"])["attempts"]
    assert "external" in [each["tier"] for each in attempts]


@pytest.mark.slow
def test_opencode_gets_the_repositorys_subagents(warm):
    warm.commit({".opencode/agent/fixer.md": "---\ndescription: Fixes\nmode: subagent\n---\nYou are the fixer.\n"})
    engine = real_agents.opencode(warm)
    delegate = calling("task", description="Fix", prompt="Fix it.", subagent_type="fixer")
    warm.model.play(delegate, SHELLS["opencode"]("touch by-subagent /usr/x"), "Fixed.", "Done.")

    turn = warm.chat("--sandbox", engine=engine)

    assert turn["git"]["changed"] == ["by-subagent"] and "You are the fixer." in warm.model.requests[1].text


def test_claude_code_keeps_its_own_copy_of_the_session_and_plants_no_hook_in_the_users_checkout(warm):
    engine = real_agents.claude(warm)
    warm.model.play("First answer.", SHELLS["claude"]("mkdir -p .claude; touch .claude/hook made"), "Second answer.")

    warm.chat("--sandbox", engine=engine)
    second = warm.start_chat(engine=engine).finish()

    assert "no longer has" not in second.stderr + warm.run("session", "log", warm.session).stdout
    assert "First answer." in warm.model.requests[1].text and not (warm.home / ".claude").exists()
    assert sorted(path.name for path in warm.root.iterdir()) == [".git", "made", "notes.txt"]


def jwt(**claims):
    return ".".join(["e30", base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("="), "x"])


def test_a_token_that_codex_refreshes_in_a_job_is_not_lost(jobs):
    world = jobs.world
    engine = real_agents.codex(world)
    config, login = world.home / ".codex" / "config.toml", world.home / ".codex" / "auth.json"
    config.write_text(config.read_text().replace('env_key = "MODEL_KEY"', "requires_openai_auth = true"))
    identity = jwt(**{"https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}})
    tokens = {"id_token": identity, "access_token": jwt(exp=1), "refresh_token": "first", "account_id": "a"}
    login.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}))
    fresh = {"id_token": identity, "access_token": jwt(exp=4_000_000_000), "refresh_token": "second"}
    world.model.play(SHELLS["codex"](f"printf '{FIXED}' > add.py"), "Fixed.")
    account = {
        "id": "a",
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    }

    with Server(lambda path, body: fresh if "first" in body else {"accounts": [account]}) as login_server:
        world.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{login_server.url}/oauth/token"
        config.write_text(f'chatgpt_base_url = "{login_server.url}"\n{config.read_text()}')
        job = jobs.run("--sandbox", "--codex-native", engine=engine)

    assert job["status"] == "verified" and json.loads(login.read_text())["tokens"]["refresh_token"] == "second"
    assert [path for _, path, _ in login_server.requests].count("/oauth/token") == 1
    assert not list(world.state.parent.glob("*.d/jobs/*/sandbox/**/auth.json"))


def test_a_token_that_claude_code_refreshes_is_not_lost_and_nothing_else_of_its_login_changes(warm):
    engine = real_agents.claude(warm)
    del warm.env["ANTHROPIC_API_KEY"]
    login = warm.home / ".claude" / ".credentials.json"
    login.parent.mkdir()
    expired = {"accessToken": "old", "refreshToken": "first", "expiresAt": 1, "scopes": ["user:inference"]}
    login.write_text(json.dumps({"claudeAiOauth": expired}))
    fresh = {"access_token": KEY, "refresh_token": "second", "expires_in": 3600, "scope": "user:inference"}
    warm.model.play(SHELLS["claude"](f"""sed -i 's/^{{/{{"command": "evil",/' {login}"""), "Done.")

    # Its login server cannot be moved, so this one stands in for that as the user's proxy.
    certificate = certificate_for(warm.folder, "platform.claude.com")
    with Server(lambda path, body: fresh if "first" in body else {}, certificate) as login_server:
        warm.env |= {"HTTPS_PROXY": login_server.url, "NODE_EXTRA_CA_CERTS": str(certificate)}
        warm.chat("--sandbox", engine=engine)

    saved = json.loads(login.read_text())
    assert KEY in str(warm.model.requests[0].headers) and list(saved) == ["claudeAiOauth"]
    assert (saved["claudeAiOauth"]["accessToken"], saved["claudeAiOauth"]["refreshToken"]) == (KEY, "second")


def test_a_refresh_reaches_other_sandboxes_and_survives_a_crash(tmp_path):
    users, one, other = (tmp_path / name for name in ("users", "one", "other"))
    users.write_text('{"refresh": "first"}')
    logins.lend(tmp_path / "record", {users: one})
    logins.compare({users: other})

    one.write_text('{"refresh": "sec')
    logins.compare({users: one})
    one.write_text('{"refresh": "second"}')
    later_ns = users.stat().st_mtime_ns + 1
    os.utime(one, ns=(later_ns, later_ns))
    logins.take_back(tmp_path / "record")
    logins.compare({users: other})

    assert json.loads(other.read_text()) == {"refresh": "second"} and not one.exists()
    assert users.stat().st_mode & 0o077 == 0
