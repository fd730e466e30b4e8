import json
import select
import signal

from jsonschema import Draft202012Validator

from supervisor_gateway.web.grant import Grant
from supervisor_gateway.web.long_polls import LongPolls
from supervisor_gateway.web.server import build_app
from supervisor_proto.runtime.server.activity import Activity
from tests.support.fleet import GATED, kill
from tests.support.web import OPENAPI, Server
from tests.support.world import PATIENCE_S, calling, eventually, is_running

MOVING = ("age_s", "activity_s", "ended_s", "ts", "cursor")


def steady(shape):
    return {key: value for key, value in shape.items() if key not in MOVING}


def moves(answer):
    return [(each["lane"], each["from"], each["to"]) for each in answer["events"]]


def test_the_routes_give_what_the_commands_print(server, fleet):
    fleet.start("a", "false").finish(1)
    fleet.start("a", "true").finish()
    task = f"?task={fleet.task}"

    (served,) = server.get(f"/v1/status{task}")
    history = server.get(f"/v1/lane{task}&lane=a")

    assert [steady(slot) for slot in served["slots"]] == [steady(fleet.slot("a"))]
    assert served["slots"][0]["ended_s"] >= 0
    assert server.get(f"/v1/events{task}") == fleet.verb("events") == history["events"]
    assert server.get(f"/v1/events{task}&n=1") == history["events"][-1:]
    assert steady(server.get(f"/v1/advise{task}")) == steady(fleet.verb("advise"))
    assert [run["state"] for run in history["runs"]] == ["DONE", "FAILED"]
    assert fleet.task in server.get("/v1/tasks")
    assert server.get("/v1/status?task=nobody") == []


def test_a_lane_keeps_its_history_however_much_its_neighbours_do(server, fleet):
    for lane in ("early", "late"):
        fleet.start(lane, "true").finish()

    history = server.get(f"/v1/lane?task={fleet.task}&lane=early")
    newest = fleet.world.client.read_events(task=fleet.task, lane="early", last=1)

    assert moves(history) == [("early", None, "RUNNING"), ("early", "RUNNING", "DONE")]
    assert [event.seq for event in newest] == [history["events"][-1]["seq"]]


def test_a_wait_reports_each_transition_once_and_says_when_its_cursor_is_foreign(server, fleet):
    slot = fleet.detach("a")
    fleet.detach("b", GATED)
    wait = f"/v1/wait?task={fleet.task}&cursor="
    cursor = server.get("/v1/health")["cursor"]
    for_a = server.send("GET", f"{wait}{cursor}&lanes=a,c")

    fleet.world.write({"go": "0"})
    first = server.get(f"{wait}{cursor}")
    kill(slot["pid"])
    second = server.get(f"{wait}{first['cursor']}")

    assert moves(first) == [("b", "RUNNING", "DONE")]
    assert moves(second) == moves(for_a().body) == [("a", "RUNNING", "FAILED")]
    assert steady(server.get(f"{wait}{second['cursor']}&timeout=0.01")) == {"gap": False, "events": []}
    assert moves(server.get(f"/v1/wait?task={fleet.task}&timeout=0")) == []
    foreign = server.get(f"{wait}{2**40}")
    assert foreign["gap"] and foreign["cursor"] < 2**40


def test_a_wait_wakes_for_a_stall_by_the_budget_that_the_board_uses(warm, fleet):
    server = Server(warm).start(STALL_AFTER="0.5")
    fleet.detach("a")
    admitted = server.get(f"/v1/events?task={fleet.task}")[0]["seq"]

    woken = server.get(f"/v1/wait?task={fleet.task}&cursor={admitted}")

    assert moves(woken) == [("a", "RUNNING", "STALLED")]


def test_waits_past_the_cap_are_told_to_retry_and_sigterm_drains_the_rest(warm, fleet):
    server = Server(warm).start(WAIT_CAP="2")
    wait = f"/v1/wait?task={fleet.task}&cursor=1"
    waits = [server.send("GET", f"{wait}&timeout=600") for _ in range(3)]

    (refused,), _, _ = select.select(waits, [], [], PATIENCE_S)
    full, (first, second) = refused(), (each for each in waits if each is not refused)
    assert (full.status, full.headers["Retry-After"]) == (503, "1")
    assert "viewer" in server.get("/v1/health")["busy_reasons"]
    first.hang_up()
    eventually(lambda: server.ask("GET", f"{wait}&timeout=0").status == 200, "its place to be given back")
    server.command.signal(signal.SIGTERM)

    assert second().body == {"cursor": 1, "gap": False, "events": []}
    assert server.command.finish(0).stderr == ""


def test_bad_requests_are_refused_with_their_cause(server):
    refusals = {
        "/v1/advise": (400, "`task` is missing"),
        "/v1/status?task=../etc": (400, "cannot name a task"),
        "/v1/status?task=%ff%0d%0a": (400, "cannot name a task"),
        "/v1/wait?cursor=-1": (400, "`cursor` must be a whole number"),
        f"/v1/wait?cursor={2**63}": (400, "`cursor` must be a whole number"),
        "/v1/wait?timeout=nan": (400, "`timeout`"),
        "/v1/wait?lanes=a,b/c": (400, "cannot name a lane"),
        "/v1/events?n=0": (400, "`n` must be"),
        "/v1/lane?task=t&lane=nobody": (404, "has no lane 'nobody'"),
        "/v1/log?session=nobody": (404, "nobody"),
        "/v1/log?session=nobody&timeout=5": (404, "nobody"),
        "/../server.py": (404, "no route"),
    }
    for target, (status, cause) in refusals.items():
        assert cause in server.get(target, status, headers=server.authorization)["error"]

    for body in (b"", b"[]", b"\xff", b"[" * 50_000, b'{"pid": "one"}', b'{"id": "\\ud800"}', b'{"parents": 3}'):
        assert server.ask("POST", "/v1/report", body).status == 400
    for large in (b" " * 70_000, iter([b" " * 70_000])):
        assert "64 KiB" in server.ask("POST", "/v1/report", large).body["error"]


def test_a_foreign_host_or_origin_is_refused(server):
    foreign = [
        {"Host": "example.invalid"},
        {"Host": f"127.0.0.1.example.invalid:{server.port}"},
        {"Host": "example.invalid@localhost"},
        {"Host": ""},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ]
    for headers in foreign:
        assert server.ask("GET", "/v1/status", headers=headers).status == 403
        assert server.ask("POST", "/v1/report", {}, headers).status == 403
    assert server.ask("GET", "/", headers=foreign[0]).status == 403

    for host in (f"localhost:{server.port}", "[::1]:8000"):
        answer = server.ask("GET", "/v1/tasks", headers={"Host": host, "Origin": f"http://{host}"})
        assert answer.status == 200 and "Access-Control-Allow-Origin" not in answer.headers


def test_no_route_acts_for_a_watcher_and_only_the_token_shows_what_was_said(server, fleet):
    world, token = fleet.world, server.authorization
    slot = fleet.detach("a", "exec sleep 600 # walrus")
    world.model.play(calling("terminal", "The walrus said so.", command="touch walrus"))
    world.start_chat("--authority", "ask", prompt="Find the walrus.")
    approval = world.waiting_approval()
    names = f"?task={world.session}&lane={world.session}&session={world.session}&cursor=0&timeout=0"

    quoting = set()
    for path, operations in OPENAPI["paths"].items():
        for method in {"get", "post", "put", "patch", "delete", "options"} - set(operations):
            assert server.ask(method.upper(), path.format(id="a") + names, headers=token).status == 405
        if "post" in operations and path != "/v1/report":
            assert server.ask("POST", path.format(id="a"), {}, token).status == 403
            assert server.ask("POST", path.format(id="a"), {}).status == 401
        path = path.format(id="a")
        if "get" in operations:
            assert "walrus" not in json.dumps(server.ask("GET", path + names).body)
            if "walrus" in json.dumps(server.ask("GET", path + names, headers=token).body):
                quoting.add(path)
    assert server.ask("POST", f"/v1/reap?task={fleet.task}&lane=a", headers=token).status == 404

    assert quoting == {"/v1/inbox", "/v1/session", "/v1/log"}
    assert all(server.get(path + names, 401, headers={"Authorization": "Bearer é"}) for path in quoting)
    assert is_running(slot["pid"]) and world.waiting_approval() == approval


def test_the_openapi_file_describes_exactly_the_routes_that_there_are(warm):
    app, _ = build_app(warm.client, "127.0.0.1", Activity(0), LongPolls(), Grant(Activity(0)))
    routes = {(route.method.lower(), route.resource.canonical) for route in app.router.routes()}
    files = {(method, path) for method, path in routes if method in ("get", "head") and not path.startswith("/v1/")}

    assert routes - files == {(method, path) for path in OPENAPI["paths"] for method in OPENAPI["paths"][path]}
    for schema in OPENAPI["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
