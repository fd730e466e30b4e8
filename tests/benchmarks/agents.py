"""What supervision adds to a real agent's turn, beside driving that agent directly. Also cold starts and memory."""

import itertools
import json
import os
import subprocess
import sys

import psutil

from supervisor_agents.scripted.script import Reply
from supervisor_proto.v1.common_pb2 import Worker
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED
from supervisor_proto.v1.sessions_pb2 import SessionSettings
from tests.benchmarks.figures import IMPORT_LIBRARIES, Figure, cold, interleaved, timed, user
from tests.support import real_agents
from tests.support.fleet import Fleet
from tests.support.web import Server
from tests.support.world import eventually

# What the client, the kernel, the engine and the tool host each import, besides gRPC and protobuf.
LIBRARIES = ["click", "apsw", "httpx2, httpcore2, psutil, yaml", "pydantic.main, psutil, regex, pathspec"]


def measure():
    with user() as world:
        # It answers at once, so nothing hides what is added.
        world.model.play(Reply(text="Hello.", repeat=True))
        real_agents.opencode(world)
        real_agents.codex(world)
        os.environ.update(world.env)
        for name, direct, rounds in [("opencode", drive_opencode, 7), ("codex", drive_codex, 15)]:
            took = interleaved(rounds, ours=timed(supervise, world, name), direct=timed(direct, world))
            yield Figure(f"A warm turn of {name}", "ms", took["ours"], {"driven directly": took["direct"]})

        chat = cold(world, "agent-supervisor", "chat", "--json", *world.hosted, "Hi.")
        imports = [IMPORT_LIBRARIES.replace("import click", f"import {libraries}") for libraries in LIBRARIES]
        # The client, and then the other three side by side.
        script = '"$0" -c "$1"; "$0" -c "$2" & "$0" -c "$3" & "$0" -c "$4"; wait'
        floor = cold(world, "sh", "-c", script, sys.executable, *imports)
        took = interleaved(7, cold=lambda: world.client.stop_kernel() and chat(), warm=chat, **{"the imports": floor})
        yield Figure("A hosted `chat` that starts the kernel and its services", "ms", took.pop("cold"), took)
        yield from memory(world)


def supervise(world, agent):
    with world.client as client:
        session = client.open_session(None, SessionSettings(root=str(world.root), worker=Worker(agent=agent)))
        assert client.run_turn(session.name, "Hi.").wait().status == ATTEMPT_STATUS_COMPLETED


class Direct:
    """The least that a JSON-RPC client of an agent can do."""

    def __init__(self, world, *command):
        pipe = subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": subprocess.DEVNULL, "text": True, "bufsize": 1}
        self.process, self.ids = subprocess.Popen(command, env=world.env, cwd=world.root, **options), itertools.count(1)

    def call(self, method, **params):
        number = next(self.ids)
        print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=self.process.stdin)
        return self.until(lambda frame: frame.get("id") == number and "method" not in frame)["result"]

    def until(self, wanted):
        return next(filter(wanted, map(json.loads, self.process.stdout)))

    def close(self):
        self.process.communicate()


def drive_opencode(world):
    agent = Direct(world, "opencode", "acp")
    agent.call("initialize", protocolVersion=1, clientCapabilities={})
    session = agent.call("session/new", cwd=str(world.root), mcpServers=[])["sessionId"]
    assert (
        agent.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hi."}])["stopReason"]
        == "end_turn"
    )
    agent.close()


def drive_codex(world):
    agent = Direct(world, "codex", "app-server")
    agent.call("initialize", clientInfo={"name": "bench", "version": "0"})
    thread = agent.call("thread/start", cwd=str(world.root), ephemeral=True)["thread"]["id"]
    agent.call("turn/start", threadId=thread, input=[{"type": "text", "text": "Hi."}])
    assert agent.until(lambda frame: frame.get("method") == "turn/completed")["params"]["turn"]["status"] == "completed"
    agent.close()


def memory(world):
    Fleet(world).detach("idle")
    world.run("judge", "status")
    web = Server(world).start()
    status = eventually(lambda: len((now := world.client.kernel_status()).services) == 4 and now)
    pids = {
        "kernel": status.pid,
        **{each.name: each.pid for each in status.services},
        "web server": web.command.process.pid,
    }
    with subprocess.Popen(
        [sys.executable, "-c", "import grpc; print(flush=True); input()"], stdin=-1, stdout=-1
    ) as bare:
        bare.stdout.readline()
        floor = psutil.Process(bare.pid).memory_info().rss / 1e6
        bare.communicate(b"\n")
    for name, pid in pids.items():
        yield Figure(f"The {name}", "MB RSS", psutil.Process(pid).memory_info().rss / 1e6, {"Python with gRPC": floor})
