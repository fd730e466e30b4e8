import json
from importlib.resources import files

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.transcripts import end, note_claude_session, script, spawn
from tests.support.web import Server, lstart
from tests.support.world import PATIENCE_S, calling, eventually

# By default a report is given up after a second, and Claude Code cancels the last one soon after.
PATIENT = {
    "AGENT_SWITCHBOARD_REPORT_TIMEOUT": str(PATIENCE_S),
    "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS": str(PATIENCE_S * 1000),
}


def test_a_report_must_match_a_live_process(server, warm):
    process = spawn(warm, "sleep", "600")
    began = lstart(process.pid)
    own = {"id": f"p:{process.pid}:{began}", "pid": process.pid, "lstart": began, "role": "reviewer"}
    long_ago = "Mon-Jan-1-00:00:00-2001"

    server.report(403, event="start", id=f"p:{process.pid}:{long_ago}", pid=process.pid, lstart=long_ago)
    server.report(400, event="start", id=own["id"])
    server.report(400, event="heartbeat", **own)
    assert own["id"] not in server.agents()
    assert [server.report(event="start", **own)["recorded"] for _ in range(2)] == [True, False]
    assert (server.agents()[own["id"]]["label"], server.agents()[own["id"]]["ended"]) == ("reviewer", None)
    end(process)
    server.report(403, event="start", **own)


def test_a_subagent_with_no_pid_needs_a_live_claude_session(warm):
    server = Server(warm).start()
    subagent = {"id": f"cs:{warm.session}:a1", "role": "Explore", "session_id": warm.session}
    server.report(403, event="start", **subagent)
    claude = spawn(warm, script(warm, "claude"))
    note_claude_session(warm, claude.pid, warm.session)

    server.report(event="start", **subagent)
    live = server.agents()[subagent["id"]]
    server.report(event="end", **subagent)

    assert (live["virtual"], live["pid"], live["status"]) == (True, None, "running")
    assert live["parents"][0] == f"p:{claude.pid}:{lstart(claude.pid)}"
    assert server.agents()[subagent["id"]]["ended_source"] == "report"
    assert "cli" in server.get("/v1/health")["busy_reasons"]


def test_the_real_claude_code_reports_its_session_and_its_subagent(server, warm):
    real_agents.claude(warm)
    task = {"description": "Look", "prompt": "Find the quince.", "subagent_type": "general-purpose"}
    warm.model.play(calling("Agent", run_in_background=False, **task), Reply(text="Done.", repeat=True))
    plugin = files("supervisor_clients.plugins") / "claude-code"
    env = server.env | PATIENT | {"AGENT_SUPERVISOR_JUDGE": "offline"}

    claude = warm.start("-p", "Go.", "--plugin-dir", plugin, program=warm.bin / "claude", env=env).finish()

    # The server may still answer from a sweep that saw it alive.
    (session,) = eventually(
        lambda: [node for node in server.agents().values() if node["pid"] == claude.process.pid and node["ended"]]
    )
    (subagent,) = session["children"]
    assert (session["kind"], session["ended_source"]) == ("claude", "report")
    assert (subagent["role"], subagent["status"]) == ("general-purpose", "completed")


def test_the_hook_is_silent_with_no_server_and_a_cleared_session_has_not_ended(warm):
    server, claude = Server(warm), spawn(warm, script(warm, "claude"))
    identifier = f"p:{claude.pid}:{lstart(claude.pid)}"

    def hook(event, **more):
        payload = json.dumps({"hook_event_name": event, "session_id": warm.session, "cwd": str(warm.root), **more})
        env = server.env | PATIENT | {"CLAUDE_PID": str(claude.pid)}
        done = warm.run("hook", "claude-code", stdin=payload, env=env)
        assert done.stdout + done.stderr == ""

    def ends():
        return [event["to"] for event in server.get("/v1/events") if event["id"] == identifier and event["from"]]

    hook("SessionEnd", reason="other")
    server.start()
    hook("SessionEnd", reason="clear")
    assert ends() == []
    hook("SessionEnd", reason="other")
    assert ends() == ["completed"]
