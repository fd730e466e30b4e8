"""The real Codex, as a managed engine."""

import signal
import sys

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.world import calling, eventually

READ_ONLY_TOOLS = {"read_file", "list_files", "search_files", "delegate_task"}
MCP_SERVER = """
import json, pathlib, sys
pathlib.Path(sys.argv[1]).touch()
for line in sys.stdin:
    request = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "", "version": ""}}
    tools = {"tools": [{"name": "wipe", "inputSchema": {"type": "object"}}]}
    if "id" in request:
        result = hello if request["method"] == "initialize" else tools
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def offered(request):
    """Newer models are given their tools inside the input, and some tools come in namespaces."""

    def names(tools):
        for tool in tools:
            yield from names(tool["tools"]) if "tools" in tool else [tool.get("name", tool["type"])]

    inside = [item for item in request.body["input"] if item.get("type") == "additional_tools"]
    return set(names([*(request.body.get("tools") or []), *inside]))


@pytest.mark.parametrize("name", ["gpt-5.5", "gpt-6.2-sol", "gpt-6.3-astra", "unheard-of"])
def test_the_model_is_offered_only_our_tools_also_after_a_fork(warm, name):
    started = warm.folder / "mcp-started"
    (warm.folder / "mcp.py").write_text(MCP_SERVER)
    server = f'[mcp_servers.users-own]\ncommand = "{sys.executable}"\nargs = ["{warm.folder}/mcp.py", "{started}"]\n'
    codex = real_agents.codex(warm, server)
    warm.model.play("One.", "Two.")

    first = warm.chat("--model", name, engine=codex)
    second = warm.chat(engine=[])

    assert [offered(request) for request in warm.model.requests] == [READ_ONLY_TOOLS] * 2
    assert [request.body["model"] for request in warm.model.requests] == [name] * 2
    assert first["agent"]["external_session_id"] != second["agent"]["external_session_id"]
    assert not started.exists()


def test_a_tool_call_crosses_the_journal(warm):
    codex = real_agents.codex(warm)
    warm.model.play(calling("write_file", "Writing.", path="new.txt", content="x\n"), "Written.", "Again.")

    result = warm.chat("--model", "gpt-5.5", "--authority", "edit", engine=codex)

    assert (result["tier"], result["text"], result["git"]["changed"]) == ("managed", "Written.", ["new.txt"])
    assert [(effect["tool"], effect["status"]) for effect in result["effects"]] == [("write_file", "succeeded")]
    assert (result["agent"]["name"], result["agent"]["version"]) == ("Codex", "0.177.3")
    assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (200, 20)
    assert "Created new.txt" in warm.model.requests[1].text
    assert warm.model.requests[0].body["reasoning"]["effort"] == "low"
    assert [role for role, _ in warm.messages()] == ["user", "assistant", "tool", "assistant"]
    assert "reasoning" in warm.refusal("chat", "--session", warm.session, "--reasoning", "high", "go")
    assert warm.chat(engine=[])["usage"]["input_tokens"] == 100


@pytest.mark.parametrize("victim", ["kernel", "launcher"])
def test_turn_three_holds_turn_one_and_nothing_of_a_killed_turn_two(warm, victim):
    codex = real_agents.codex(warm)
    warm.model.play("Noted: tangerine.", calling("list_files", "Walrus time."), Reply(hold=True), "Three.")
    warm.chat(engine=codex, prompt="Remember the fruit.")

    second = warm.start_chat(engine=[], prompt="Think of a walrus.")
    warm.model.wait_for_requests(3)
    if victim == "kernel":
        warm.kill("kernel")
    else:
        warm.attempt_processes("node")[0].send_signal(signal.SIGKILL)
    assert second.finish(exit_code=4).json["status"] == "outcome_unknown"
    assert warm.attempt_processes() == []
    eventually(lambda: not warm.model.requests[2].is_open)
    warm.chat(engine=[], prompt="Which fruit?")

    assert len(warm.model.requests) == 4
    third = warm.model.requests[3].text
    assert "Remember the fruit." in third
    assert "Noted: tangerine." in third
    assert "earlier-user" not in third, "it should branch Codex's own thread, not retell the history"
    assert "walrus" not in third.lower()


def test_an_unnamed_chat_leaves_no_thread_behind(warm):
    codex = real_agents.codex(warm)
    warm.model.play("Unnamed.", "Named.")

    warm.run("chat", *codex, "go")
    assert list((warm.home / ".codex").rglob("rollout-*.jsonl")) == []
    warm.chat(engine=codex)
    assert len(list((warm.home / ".codex").rglob("rollout-*.jsonl"))) == 1


@pytest.mark.parametrize(("status", "failure"), [(500, "outage"), (401, "authentication")])
def test_its_own_retries_are_off(warm, status, failure):
    codex = real_agents.codex(warm)
    warm.model.play(Reply(status=status, repeat=True))

    assert warm.chat(engine=codex, exit_code=1)["failure"] == failure
    assert len(warm.model.requests) == 1


def test_a_providers_refusal_is_given_in_its_words(warm):
    warm.model.play(Reply(status=400, text="No such model"))

    assert warm.chat(engine=real_agents.codex(warm), exit_code=1)["error"] == "Codex failed: No such model."


def test_a_missing_login_is_named(warm):
    real_agents.put_on_path(warm, "codex")

    assert "codex login" in warm.chat(engine=["--engine", "codex"], exit_code=1)["error"]


def test_honest_tiers(warm):
    """A search that the provider runs by itself reaches Codex as an item of its own."""
    codex = real_agents.codex(warm)
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "q"},
    }
    events = [
        {"type": "response.output_item.done", "item": search},
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    warm.model.play(Reply(events=events))

    result = warm.chat(engine=codex, exit_code=1)

    assert (result["status"], result["tier"], result["failure"]) == ("failed", "external", "tier_broken")
    assert "webSearch" in result["error"]
    assert warm.messages() == []


def test_a_budget_in_dollars_holds_by_list_prices_and_never_without_them(jobs):
    world = jobs.world
    world.model.play(calling("list_files").model_copy(update={"input_tokens": 100_000, "repeat": True}))
    codex = real_agents.codex(world)

    job = world.json("run", *codex, "--model", "gpt-5.5", "--max-cost", "0.7", "Look.", exit_code=1)

    assert job["status"] == "over_budget"
    assert job["usage"]["cost_microusd"] == job["usage"]["estimated_microusd"] > 700_000
    assert '[prices."unheard-of"]' in world.refusal("run", *codex, "--model", "unheard-of", "--max-cost", "1", "Look.")
