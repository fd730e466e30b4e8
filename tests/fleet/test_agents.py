"""The tree of agents and its ledger. Other tests run beside these, so each keeps only what is in its own folder."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.records.agent_tree import forest_json, walk
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.v1.agents_pb2 import ListAgentsRequest, ListAgentsResponse, ReportAgentRequest
from supervisor_proto.v1.agents_pb2_grpc import AgentServiceStub
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentReport, AgentStatus
from tests.support.fleet import GATED, kill
from tests.support.transcripts import append, claude_transcript, end, note_claude_session, said, script, spawn, typed
from tests.support.world import eventually

SECRET = "the launch codes"


def listing(world):
    """With the live and ended agents of this world alone."""
    request = ListAgentsRequest(settings=observer_settings(world.env), ended_within_ms=600_000)
    with world.client as client:
        answer = client.stub(AgentServiceStub).ListAgents(request)
    live, ended = ([node for node in nodes if node.cwd == str(world.root)] for nodes in (answer.live, answer.ended))
    return ListAgentsResponse(live=live, ended=ended, observed_ms=answer.observed_ms)


def live(world, count):
    return eventually(lambda: len(nodes := listing(world).live) == count and nodes, f"{count} live agents")


def report(world, **fields):
    request = ReportAgentRequest(report=AgentReport(**fields), settings=observer_settings(world.env))
    with world.client as client:
        return client.stub(AgentServiceStub).ReportAgent(request)


def ledger(world, name="agents.jsonl"):
    """Its whole lines. The kernel may be adding one, about an agent of another test."""
    return [json.loads(line) for line in world.state.with_name(name).read_text().split("\n")[:-1]]


def identity_from_ps(pid):
    lstart = subprocess.check_output(["ps", "-o", "lstart=", "-p", str(pid)], text=True, env={"PATH": os.defpath})
    return {"id": f"p:{pid}:{'-'.join(lstart.split())}", "pid": pid, "lstart": lstart.strip()}


@pytest.fixture
def user(warm):
    warm.run("kernel", "start")
    return warm


def test_agents_nest_and_a_bridge_gives_its_channel_and_model(user):
    script(user, "grok"), script(user, "cursor-agent")
    script(user, "grok-ask", f"grok -p '{SECRET}'")
    top = script(user, "claude", f"grok-ask -c review -m grok-x '{SECRET}' & cursor-agent -p '{SECRET}'")
    process = spawn(user, top, "-p", SECRET)
    nodes = {node.kind: node for node in live(user, 3)}

    assert nodes["claude"].id == identity_from_ps(process.pid)["id"]
    assert nodes["grok"].parents == nodes["cursor"].parents == [nodes["claude"].id]
    assert (nodes["grok"].label, nodes["grok"].model) == ("review", "grok-x")
    assert (nodes["claude"].model, nodes["cursor"].model) == ("default", "")
    forest = forest_json(listing(user))
    assert [(root["status"], len(root["children"])) for root in forest["roots"]] == [("active", 2)]
    assert forest["counts"]["totals"] == {"claude": 1, "grok": 1, "cursor": 1, "live": 3}

    shown = user.run("agents", program="switchboard").stdout
    assert "\n  grok " in shown and shown.splitlines()[-1].startswith("running=")
    end(process)
    emptied = forest_json(eventually(lambda: not (now := listing(user)).live and now))
    assert emptied["counts"]["totals"] == {"claude": 0, "grok": 0, "cursor": 0, "live": 0}
    answer = user.json("agents", program="switchboard")
    (pair,) = [each for each in answer["ended"] if each["start"]["pid"] == process.pid]
    assert (pair["start"]["observed"], pair["end"]["ended_source"]) == ("live", "gone")
    assert [each["ev"] for each in ledger(user) if each["id"] == nodes["claude"].id] == ["start", "end"]
    assert user.json("agents", "--live", program="switchboard")["ended"] == []
    kept = [path.read_bytes() for path in user.state.parent.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in text for text in [*kept, shown.encode(), json.dumps(answer).encode()])


def test_a_model_comes_from_the_session_before_the_settings(user):
    append(user.home / ".cursor/cli-config.json", {"model": {"modelId": "default", "displayModelId": "auto"}})
    append(user.home / ".claude/settings.json", {"model": "opus"})
    (user.home / ".grok").mkdir()
    (user.home / ".grok/config.toml").write_bytes(b'\xef\xbb\xbf[models]\r\ndefault = "grok-y"\r\n')
    claude, *_ = (spawn(user, script(user, name)) for name in ("claude", "grok", "cursor-agent"))
    assert {node.kind: node.model for node in live(user, 3)} == {"claude": "opus", "grok": "grok-y", "cursor": "auto"}

    note_claude_session(user, claude.pid)
    append(claude_transcript(user), typed("go"), said("Done."))
    node = next(node for node in live(user, 3) if node.kind == "claude")
    assert (node.model, node.usage.input_tokens, node.session_id) == ("claude-test", 140, "session")


def test_an_agent_is_active_only_while_it_uses_the_cpu(user):
    process = spawn(user, script(user, "grok", "kill -STOP $$; while :; do :; done"))
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    assert live(user, 1)[0].status == AgentStatus.AGENT_STATUS_RUNNING
    process.send_signal(signal.SIGCONT)
    eventually(lambda: live(user, 1)[0].status == AgentStatus.AGENT_STATUS_ACTIVE)
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: live(user, 1)[0].status == AgentStatus.AGENT_STATUS_RUNNING)


def test_groks_subagents_are_virtual_children(user):
    process, session = spawn(user, script(user, "grok")), user.home / ".grok/sessions/%2Fp" / user.session
    append(user.home / ".grok/active_sessions.json", [{"session_id": user.session, "pid": process.pid}])
    append(session / "summary.json", {"current_model_id": "grok-z"})
    meta = append(
        session / "subagents/a/meta.json", {"status": "running", "subagent_type": "explore", "prompt": SECRET}
    )
    append(session / "subagents/b/meta.json", {"status": "failed"})

    forest = forest_json(listing(user))
    (root,) = forest["roots"]
    assert (root["model"], root["status"], forest["counts"]["grok_subagents"]) == ("grok-z", "running", 1)
    assert [(each["pid"], each["virtual"], each["status"]) for each in root["children"]] == [
        (None, True, "running"),
        (None, True, "failed"),
    ]
    meta.write_text('{"status": "canc')
    assert len(listing(user).live) == 2
    meta.write_text('{"status": "cancelled"}')
    live(user, 1)
    records = [each for each in ledger(user) if user.session in each["id"]]
    assert [each.get("observed") or each["status"] for each in records] == ["live", "posthoc", "failed", "cancelled"]


def test_a_detached_lane_stays_under_its_launcher_and_ends_as_its_record_says(user, fleet):
    script(user, "grok", GATED)
    dispatch = f"agent-dispatch --task {fleet.task} --lane helper --detach --exec grok -- -p go"
    process = spawn(user, script(user, "claude", f"{dispatch}; sleep 600"))

    fleet.reaches("helper", "RUNNING")
    nodes = live(user, 3)
    assert [(depth, node.kind, node.lane) for depth, node in walk(nodes)] == [
        (0, "claude", ""),
        (1, "agent_dispatch", "helper"),
        (2, "grok", "helper"),
    ]
    eventually(lambda: fleet.reaches("helper", "RUNNING")["launcher_cli_pid"] == process.pid)
    user.write({"go": "3"})
    fleet.reaches("helper", "FAILED")
    ends = [(node["status"], node["ended_source"]) for node in forest_json(listing(user))["roots"][0]["children"]]
    assert ends == [("failed", "slot")]


def test_the_ledger_has_every_lane_once_across_kernels_and_rolls_over(own_fleet):
    fleet, world = own_fleet, own_fleet.world

    def lanes(*names):
        records = [record for name in names for record in ledger(world, name)]
        starts = {each["id"]: each for each in records if each.get("task") == fleet.task}
        assert len({each["seq"] for each in records}) == len(records)
        ends = [each for each in records if each["ev"] == "end" and each["id"] in starts]
        return [(starts[each["id"]]["lane"], starts[each["id"]]["observed"], each["status"]) for each in ends]

    fleet.start("quick", "true").finish()
    fleet.reaches("quick", "DONE")
    slot = fleet.detach("killed")
    listing(world)
    kill(slot["wrapper_pid"], slot["pid"])
    fleet.reaches("killed", "DIED")
    world.client.stop_kernel()
    assert lanes("agents.jsonl") == [("quick", "posthoc", "completed"), ("killed", "live", "error")]

    # As a crash between writing the file and noting that would leave it.
    with closing(sqlite3.connect(world.state, isolation_level=None)) as state:
        state.execute("UPDATE agent_cursors SET file_seq = 0")
    world.env["AGENT_SWITCHBOARD_AGENTS_MAX_BYTES"] = "100"
    fleet.start("later", "false").finish(1)
    fleet.reaches("later", "FAILED")
    world.client.stop_kernel()
    assert lanes("agents.jsonl") == [("later", "posthoc", "failed")]
    assert len(lanes("agents.jsonl.1", "agents.jsonl")) == 3


def test_a_report_needs_a_live_process_or_session(user):
    process = spawn(user, "sleep", 600)
    own = identity_from_ps(process.pid)
    assert [report(user, event="start", role="reviewer", **own).recorded for _ in range(2)] == [True, False]
    assert [(node.kind, node.label) for node in live(user, 1)] == [("reported", "reviewer")]
    assert [report(user, event="end", **own).recorded for _ in range(2)] == [True, False]
    assert [(node.role, node.id) for node in listing(user).ended] == [("reviewer", own["id"])]

    earlier = "Mon Jan  1 00:00:00 2024"
    with pytest.raises(NotFound, match="No live process"):
        report(user, event="start", id=f"p:{process.pid}:{earlier.replace(' ', '-')}", pid=process.pid, lstart=earlier)
    for wrong in ({"event": "beat"}, {"id": "x:1:2"}, {"pid": 0}, {"pid": 1}, {"lstart": "noon"}, {"parents": ["?"]}):
        with pytest.raises(InvalidArgument):
            report(user, **{"event": "start"} | own | wrong)

    subagent = {"id": f"cs:{user.session}:a1", "session_id": user.session, "role": "explore"}
    with pytest.raises(NotFound, match="No live Claude Code process"):
        report(user, event="start", **subagent)
    claude = spawn(user, script(user, "claude"))
    note_claude_session(user, claude.pid, user.session)
    report(user, event="start", **subagent)
    assert [(depth, node.kind) for depth, node in walk(live(user, 2))] == [(0, "claude"), (1, "claude-sub")]

    report(user, event="end", **identity_from_ps(claude.pid))
    assert len(listing(user).live) == 2
    end(claude)
    eventually(lambda: not listing(user).live)


def test_an_agent_that_a_sweep_has_missed_is_listed_when_it_is_seen_again(user):
    gate = "until [ -e {} ]; do sleep 0.02; done"
    between = script(user, "between", f"{gate.format('second')}; exec grok")
    spawn(user, script(user, "grok", f"[ -e first ] && sleep 600; {gate.format('first')}; exec {between}"))
    (before,) = live(user, 1)
    user.write({"first": ""})
    eventually(lambda: not listing(user).live)

    user.write({"second": ""})

    assert [node.id for node in live(user, 1)] == [before.id]


def test_parents_that_form_a_ring_lose_nobody():
    ring = [AgentNode(id="a", parents=["b"]), AgentNode(id="b", parents=["a"]), AgentNode(id="c", parents=["c"])]
    assert [(depth, node.id) for depth, node in walk(ring)] == [(0, "a"), (1, "b"), (0, "c")]


def test_the_event_log_names_an_agent_by_its_whole_pid(own_fleet):
    slot = own_fleet.detach("a")
    own_fleet.world.run("agents")

    eventually(lambda: f" p:{slot['wrapper_pid']} " in own_fleet.world.run("events").stdout, "its start")
