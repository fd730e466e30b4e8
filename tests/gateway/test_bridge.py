"""The stdio bridge, driven as a front end drives it."""

from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.runtime import limits
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_INTERRUPTED
from tests.support.bridge import FrontEnd
from tests.support.world import calling, eventually

CHILD = "has delegated this task"


def wait_for_status(world, status):
    eventually(lambda: world.client.get_session(world.session).last_status == status, "the turn to end")


def test_a_turn_streams_and_a_new_bridge_resumes_it(warm):
    said = "It says \x1b[2Jhello, 世界."
    warm.model.play(
        Reply(reasoning="Look first.", calls=[Call(tool="read_file", arguments={"path": "notes.txt"})]), said
    )
    front = FrontEnd(warm)
    session = front.call("session.create")["session_id"]
    front.call("prompt.submit", session_id=session, text="What do the notes say?")
    assert not front.payloads("message.start")

    done = front.event("message.complete")

    assert (done["status"], done["text"], done["unknown_effects"]) == ("completed", said, [])
    assert list(dict.fromkeys(event["type"] for event in front.events)) == [
        *("gateway.ready", "session.info", "message.start", "reasoning.delta"),
        *("tool.start", "tool.complete", "message.delta", "message.complete"),
    ]
    assert "".join(delta["text"] for delta in front.payloads("message.delta")) == said
    (started,), (ended,) = front.payloads("tool.start"), front.payloads("tool.complete")
    assert (started["name"], started["args_text"]) == ("read_file", '{"path": "notes.txt"}')
    assert (ended["tool_id"], ended["status"]) == (started["tool_id"], "succeeded") and "hello" in ended["summary"]

    second = FrontEnd(warm, engine=[])
    assert second.call("session.active_list") == {"sessions": []}
    resumed = second.call("session.resume", session_id=session)
    assert [each["role"] for each in resumed["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert (resumed["info"]["tier"], resumed["info"]["authority"]) == ("hosted", "ask")
    assert second.call("session.usage", session_id=session)["input_tokens"] == 200
    assert session in [each["session_id"] for each in second.call("session.list")["sessions"]]
    assert second.call("session.most_recent")["session_id"] == session
    assert [each["session_id"] for each in second.call("session.active_list")["sessions"]] == [session]
    second.call("session.close", session_id=session)
    assert second.call("session.active_list") == {"sessions": []}


def test_approvals_come_one_at_a_time_and_an_answer_goes_to_the_one_shown(warm):
    calls = [Call(tool="terminal", arguments={"command": f"touch {name}"}) for name in ("one", "two", "three")]
    warm.model.play(Reply(calls=calls), "Done.")
    front, session = FrontEnd(warm), warm.session
    front.start_turn(session)

    first = front.event("approval.request")
    assert first["choices"] == ["once", "deny"]
    assert front.refusal("approval.respond", session_id=session, choice="always") == 4002
    assert len(front.payloads("approval.request")) == 1
    front.call("approval.respond", session_id=session, choice="once")
    second = front.event("approval.request")
    warm.client.answer_approval(second["approval_id"], allow=False)
    assert front.event("approval.complete") == {
        "approval_id": second["approval_id"],
        "status": "denied",
        "by": "person",
    }
    front.event("approval.request")
    assert (
        front.refusal("approval.respond", session_id=session, choice="once", approval_id=second["approval_id"]) == 4002
    )
    front.call("approval.respond", session_id=session, choice="deny")

    assert front.event("message.complete")["git"]["changed"] == [first["command"].split()[-1]]
    assert sorted(each["status"] for each in front.payloads("tool.complete")) == ["denied", "denied", "succeeded"]


def test_requests_are_answered_while_a_turn_streams(warm):
    warm.model.play(Reply(text="Working", hold=True), "Second.")
    front, session = FrontEnd(warm), warm.session
    front.start_turn(session)
    front.event("message.delta")

    assert front.call("session.activate", session_id=session)["info"]["status"] == "running"
    assert front.refusal("prompt.submit", session_id=session, text="more") == 4090
    assert front.call("session.interrupt", session_id=session) == {"status": "interrupted"}
    front.call("prompt.submit", session_id=session, text="again")

    assert [front.event("message.complete")["status"] for _ in range(2)] == ["interrupted", "completed"]
    assert front.call("session.interrupt", session_id=session) == {"status": "idle"}


def test_each_bad_line_gets_its_error_and_the_bridge_goes_on(warm):
    front = FrontEnd(warm)
    for line, code, request_id in [
        (b"{not json", -32700, None),
        (b'"\xff"', -32700, None),
        (b"[" * 100_000, -32700, None),
        (b'{"jsonrpc": "2.0", "id": NaN, "method": "session.list"}', -32700, None),
        (b'[{"jsonrpc": "2.0", "id": 1, "method": "session.list"}]', -32600, None),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "session.list"}', -32600, None),
        (b'{"id": 7, "method": "session.list"}', -32600, 7),
        (b"x" * (limits.BRIDGE_LINE_BYTES * 2), -32600, None),
        (b'{"jsonrpc": "2.0", "id": "a", "method": "session.fly"}\r', -32601, "a"),
        (b'\n{"jsonrpc": "2.0", "method": "unanswered"}\n{"jsonrpc": "2.0", "id": 8, "method": "x"}', -32601, 8),
        (b'{"jsonrpc": "2.0", "id": 9, "method": "session.list", "params": [1]}', -32602, 9),
    ]:
        front.send(line)
        response = front.response()
        assert (response["error"]["code"], response["id"]) == (code, request_id), line[:80]
    assert front.call("terminal.resize", cols=60)["cols"] == 60


def test_each_refusal_has_its_code(warm):
    front, session = FrontEnd(warm), warm.session
    front.call("session.create", name=session)
    for method, params, code in [
        ("session.resume", {}, 4000),
        ("session.usage", {"session_id": 5}, 4000),
        ("session.close", {"session_id": "../x"}, 4000),
        ("delegation.status", {}, 4000),
        ("session.create", {"cwd": "nowhere"}, 4001),
        ("prompt.submit", {"session_id": session, "text": " "}, 4002),
        ("prompt.submit", {"session_id": session, "text": ["go"]}, 4002),
        ("approval.respond", {"session_id": session, "choice": "once"}, 4002),
        ("terminal.resize", {"cols": "wide"}, 4002),
        ("session.resume", {"session_id": "nobody"}, 4040),
        ("prompt.submit", {"session_id": "nobody", "text": "go"}, 4040),
        ("delegation.cancel", {"delegation_id": "nothing"}, 4041),
        ("session.create", {"model": "another"}, 4091),
        ("session.resume", {"session_id": session, "cwd": str(warm.home)}, 4092),
    ]:
        assert front.refusal(method, **params) == code, (method, params)

    stricter = FrontEnd(warm, "--authority", "read-only", "--root", warm.root, engine=[])
    assert stricter.refusal("prompt.submit", session_id=session, text="go") == 4094
    assert stricter.refusal("session.resume", session_id=session, model="another") == 4091
    assert stricter.refusal("session.create", cwd=str(warm.home)) == 4092
    setup = stricter.call("setup.status")
    assert not setup["provider_configured"] and "No engine was found" in setup["problem"]
    assert not warm.model.requests


def test_what_a_front_end_asks_as_it_starts(warm):
    warm.write({"src/main.py": "", ".hidden": ""})
    front = FrontEnd(warm)

    setup = front.call("setup.status")
    assert (setup["provider_configured"], setup["tier"], setup["model"]) == (True, "hosted", "scripted")
    assert front.call("config.get", key="authority") == {"value": "ask"}
    assert front.call("config.get")["config"]["root"] == str(warm.root)
    assert {each["method"] for each in front.call("commands.catalog")["commands"]} < set(front.ready["methods"])
    assert [each["text"] for each in front.call("complete.slash", text="/re")["items"]] == ["/resume"]
    for word, paths in {"": ["notes.txt", "src/"], "src/m": ["src/main.py"], ".h": [".hidden"], "no/\0": []}.items():
        assert [each["text"] for each in front.call("complete.path", word=word)["items"]] == paths


def test_end_of_input_interrupts_the_turn_and_says_so(warm):
    warm.model.play(Reply(text="Working", hold=True))
    front = FrontEnd(warm)
    front.start_turn(warm.session)

    front.process.stdin.close()

    assert front.event("message.complete")["status"] == "interrupted"
    assert front.exit_code() == 0


def test_a_reader_that_stops_holds_nobody_up_and_misses_nothing(warm):
    flood = "A long answer. " * 200_000
    warm.model.play(flood, "Unhindered.")
    front = FrontEnd(warm)
    front.start_turn(warm.session)

    wait_for_status(warm, ATTEMPT_STATUS_COMPLETED)
    assert warm.chat(engine=[])["text"] == "Unhindered."

    front.event("message.complete")
    assert "".join(delta["text"] for delta in front.payloads("message.delta")) == flood


def test_a_killed_bridges_turn_is_interrupted_and_its_child_runs_on(warm):
    warm.model.play(Reply(when=CHILD, text="Found it.", hold=True), calling("delegate_task", goal="Look."))
    warm.model.play(Reply(text="Waiting", hold=True))
    front, session = FrontEnd(warm), warm.session
    front.start_turn(session)
    warm.model.wait_for_requests(3)

    front.process.kill()
    wait_for_status(warm, ATTEMPT_STATUS_INTERRUPTED)

    second = FrontEnd(warm)
    assert second.call("session.resume", session_id=session)["last_attempt"]["status"] == "interrupted"
    (child,) = second.call("delegation.list", session_id=session)["delegations"]
    assert second.call("delegation.status", delegation_id=child["delegation_id"][:8])["status"] == "running"
    warm.model.release()
    assert second.event("delegation.complete")["summary"] == "Found it."
    assert second.refusal("delegation.cancel", delegation_id=child["delegation_id"]) == 4002

    warm.model.play(Reply(when=CHILD, hold=True), calling("delegate_task", goal="Look again."), "Queued.")
    second.call("prompt.submit", session_id=session, text="go")
    assert "Found it." in second.event("status.update")["text"]
    second.event("message.complete")
    latest = second.call("delegation.list", session_id=session)["delegations"][-1]
    assert second.call("delegation.cancel", delegation_id=latest["delegation_id"])["status"] == "cancelled"
    assert second.event("delegation.complete")["status"] == "cancelled"


def test_it_rides_out_a_kernel_crash_and_reports_what_became_unknown(warm):
    warm.model.play(calling("terminal", command="echo ran >> count; sleep 600"), "Carried on.")
    front, session = FrontEnd(warm, "--authority", "full"), warm.session
    front.start_turn(session)
    eventually(lambda: (count := warm.root / "count").exists() and count.read_text())

    warm.kill("kernel")

    done = front.event("message.complete")
    assert done["status"] == front.payloads("tool.complete")[0]["status"] == "outcome_unknown"
    for told in (done, front.call("session.resume", session_id=session)):
        assert [each["name"] for each in told["unknown_effects"]] == ["terminal"]
    front.call("prompt.submit", session_id=session, text="Go on.")
    assert front.event("message.complete")["text"] == "Carried on."
    assert (warm.root / "count").read_text() == "ran\n"
