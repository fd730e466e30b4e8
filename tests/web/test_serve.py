import os
import shutil
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil

import supervisor_proto
from tests.support.fleet import GATED, kill
from tests.support.web import Server
from tests.support.world import KEY, eventually


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def in_the_background(world):
    """A server that some command is yet to start."""
    server = Server(world)
    world.cleanup.callback(lambda: is_free(server.port) or kill(server.get("/v1/health")["pid"], number=signal.SIGTERM))
    return server


def test_a_second_serve_exits_0_unless_the_port_is_someone_elses(warm):
    server = Server(warm, port=0).start()
    before = server.get("/v1/health")

    assert warm.run("serve", env=server.env).stdout == f"Already serving {server.url}\n"
    assert "another state file" in warm.refusal("serve", "--state", warm.folder / "other.db", env=server.env)
    assert server.get("/v1/health")["boot_id"] == before["boot_id"]
    assert (before["ok"], before["pid"]) == (True, server.command.process.pid)
    assert before["state"] == str(warm.state)

    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        held = f"Port {stranger.server_port} of 127.0.0.1 is held by another program"
        env = {"AGENT_SWITCHBOARD_PORT": str(stranger.server_port)}
        assert held in warm.refusal("serve", env=env)
        assert held in warm.refusal("view", env=env)
        assert held in warm.run("status", "--ensure", env=env).stderr
        stranger.shutdown()


def test_a_bad_setting_is_refused_by_name(warm):
    for name in ("AGENT_SWITCHBOARD_PORT", "AGENT_SWITCHBOARD_WAIT_CAP", "AGENT_SWITCHBOARD_STALL_AFTER"):
        assert name in warm.refusal("serve", env={"AGENT_SWITCHBOARD_PORT": "0", name: "many"})
    assert "is not a host" in warm.refusal("serve", "--host", "localhost:80", "--port", "0")
    assert "port 0" in warm.refusal("serve", "--ensure", "--port", "0")


def test_a_server_of_another_version_than_a_busy_kernel_gives_up_its_port(fleet):
    fleet.detach("a")
    older = fleet.world.folder / "older" / "supervisor_proto"
    shutil.copytree(Path(supervisor_proto.__file__).parent, older)
    (older / "runtime" / "version.py").write_text('__version__ = "0.0.0"\n')

    served = fleet.world.run("serve", "--port", "0", env={"PYTHONPATH": str(older.parent)}, exit_code=2)

    assert "this client is 0.0.0" in served.stderr


def test_it_stays_for_a_live_lane_and_leaves_when_idle(own_fleet):
    world, server = own_fleet.world, Server(own_fleet.world)
    script = f"agent-dispatch --task t --lane a --detach --exec sh -- -c '{GATED}' && "
    script += "AGENT_SWITCHBOARD_IDLE_GRACE=0.5 AGENT_SWITCHBOARD_CLI_CACHE_TTL=0 switchboard serve; exit"
    # Any agent in the process table would keep it, those of other tests too.
    alone = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    alone = alone if os.environ.get("AGENT_SUPERVISOR_ISOLATION") == "namespaces" else []
    serving = world.start(*alone, "sh", "-c", script, program="/usr/bin/env", env=server.env)
    eventually(lambda: "Serving" in serving.stdout, "the server")
    # Asking about its health is no reason to stay.
    eventually(lambda: server.get("/v1/health")["uptime_s"] > 1.5)
    assert "active_lanes" in server.get("/v1/health")["busy_reasons"]

    world.write({"go": "0"})

    serving.finish(0)


def test_ensure_starts_one_server_that_keeps_nothing_of_the_shell(warm):
    server = in_the_background(warm)
    disabled, probing = ({f"AGENT_SWITCHBOARD_ENSURE_{name}": "1"} for name in ("DISABLE", "NO_KICKSTART"))
    assert warm.run("agents", "--ensure", "--json", env=server.env | disabled).stderr == ""
    assert "Nothing serves" in warm.run("agents", "--ensure", env=server.env | probing).stderr
    assert is_free(server.port)

    hasty = server.env | {"AGENT_SWITCHBOARD_STALL_AFTER": "1"}
    racing = [
        warm.start("status", "--json", env=hasty | {"AGENT_SWITCHBOARD_ENSURE": "1"}),
        warm.start("serve", "--ensure", "--json", env=hasty),
    ]

    assert [command.finish().stderr for command in racing] == ["", ""]
    process = psutil.Process(server.get("/v1/health")["pid"])
    assert KEY not in process.environ().values() and process.cwd() == "/"
    assert "AGENT_SWITCHBOARD_STALL_AFTER" not in process.environ()
    assert warm.json("serve", "--ensure", env=server.env | probing) == {"url": server.url, "started": False}


def test_view_hands_the_browser_a_link_that_works_once(warm):
    server = in_the_background(warm)
    browser = warm.bin / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opened\n')
    browser.chmod(0o755)

    printed = warm.json("view", env=server.env | {"BROWSER": str(browser)})

    opened = warm.root / "opened"
    address, _, ticket = eventually(lambda: opened.exists() and opened.read_text().strip()).partition("/#ticket=")
    with_ticket = {"Authorization": f"Bearer {ticket}"}
    assert (address, printed["opened"]) == (server.url, True)
    assert server.get("/v1/inbox", 401, headers=with_ticket)
    token = server.get("/v1/token", headers=with_ticket)["token"]
    assert server.authorization == {"Authorization": f"Bearer {token}"}
    assert "has been used" in server.get("/v1/token", 401, headers=with_ticket)["error"]

    for stub in warm.client.paths.folder.glob("ticket-*"):
        os.utime(stub, (0, 0))
    server.get("/v1/token", 401, headers={"Authorization": f"Bearer {printed['url'].partition('=')[2]}"})
