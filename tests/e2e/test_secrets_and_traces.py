"""What leaves memory: the state folder, and spans."""

import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from supervisor_agents.scripted.script import Call, Reply
from tests.support import real_agents
from tests.support.jobs import FIX
from tests.support.world import KEY, calling, eventually, tool_results

OTHER_SECRET = "ghp_0therSecret0123456789"


@pytest.fixture
def collector(world):
    """The bodies that an OTLP receiver has been sent."""
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield bodies
        server.shutdown()


def test_one_trace_crosses_all_four_processes(world, collector):
    world.model.play(calling("read_file", path="notes.txt"), "A private answer.")

    world.chat(prompt="A private prompt.")
    world.run("kernel", "stop")

    spans = [
        (next(each.value.string_value for each in group.resource.attributes if each.key == "service.name"), span)
        for body in collector
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
    (root,) = [span for _, span in spans if span.name == "agent-supervisor chat"]
    trace = {span.name: (process, span) for process, span in spans if span.trace_id == root.trace_id}
    names = ["agent-supervisor chat", "execute_tool read_file", "chat scripted", "perform read_file"]
    assert [trace[name][0] for name in names] == [
        f"agent-supervisor-{each}" for each in ("client", "kernel", "engine", "tool-host")
    ]
    attributes = {each.key: each.value for each in trace["chat scripted"][1].attributes}
    assert attributes["gen_ai.request.model"].string_value == "scripted"
    assert attributes["gen_ai.usage.input_tokens"].int_value == 100
    for private in (KEY, "private", "notes.txt", "hello"):
        assert private.encode() not in b"".join(collector)


def test_without_otel_variables_a_command_does_not_load_the_sdk(warm):
    warm.model.play("Hi.")
    command = [sys.executable, "-X", "importtime", "-m", "supervisor_clients.cli", "chat", *warm.hosted, "go"]

    imports = subprocess.run(command, env=warm.env, cwd=warm.root, capture_output=True, text=True, check=True).stderr

    assert "supervisor_proto.runtime.rpc.tracing" in imports
    assert "opentelemetry" not in imports


def test_secrets_stay_in_memory(world):
    """The key is put wherever it can get in: a prompt, a file, an error, the stream, and an agent's own output."""
    world.env |= {"GITHUB_TOKEN": OTHER_SECRET, "UNREMARKABLE": f"Bearer {KEY}"}
    world.write({"config.txt": f"key = {KEY}\n"})
    in_pieces = [{"choices": [{"delta": {"content": piece}}]} for piece in ("The key is ", KEY[:9], KEY[9:])]
    calls = [
        Call(tool="terminal", arguments={"command": "env"}),
        Call(tool="read_file", arguments={"path": "config.txt"}),
    ]
    world.model.play(Reply(calls=calls), Reply(events=[*in_pieces, "data: [DONE]"]))
    world.model.play(Reply(status=401, text=f"Incorrect key {KEY}"))

    world.chat("--authority", "full", prompt="-", stdin=f"My key is {KEY}.")
    refused = world.chat(exit_code=1)
    world.model.play(calling("Bash", command="echo $MODEL_KEY $GITHUB_TOKEN"), Reply(hold=True))
    claude = world.start("chat", *real_agents.claude(world), "--authority", "full", "go")
    world.model.wait_for_requests(5)
    eventually(lambda: "completed" in claude.stderr)

    environment, config = tool_results(world.model.requests[1])
    assert "LANG=C.UTF-8" in environment
    assert not any(name in environment for name in ("MODEL_KEY", "GITHUB_TOKEN", "UNREMARKABLE"))
    assert config == "key = [redacted $MODEL_KEY]\n"
    assert "Incorrect key [redacted $MODEL_KEY]" in refused["error"]
    kernel = psutil.Process(world.pid_of("kernel"))
    for process in [kernel, *kernel.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            assert KEY not in " ".join(process.cmdline())
    stored = b"".join(path.read_bytes() for path in world.state.parent.rglob("*") if path.is_file())
    assert b"[redacted $GITHUB_TOKEN]" in stored
    for secret in (KEY, KEY[9:], OTHER_SECRET):
        assert secret.encode() not in stored


def test_a_jobs_git_never_gets_the_key_whatever_its_variable_is_called(jobs):
    world = jobs.world
    git, seen = world.bin / "git", world.folder / "seen-by-git"
    git.unlink()
    git.write_text(f'#!/bin/sh\n(echo "git $*"; env) >> {seen}\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    world.model.play(FIX, "Fixed.")

    jobs.run("--api-key-env", "PLAIN", "--protect", "test_add.py", env={"PLAIN": OTHER_SECRET})

    assert world.model.requests[0].headers["authorization"] == f"Bearer {OTHER_SECRET}"
    assert " worktree add " in seen.read_text() and OTHER_SECRET not in seen.read_text()
