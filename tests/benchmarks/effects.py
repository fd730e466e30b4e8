"""The cost of a journaled effect, through engine, kernel and tool host, beside durable workflow libraries."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from supervisor_proto.v1.common_pb2 import EngineSpec
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED
from supervisor_proto.v1.sessions_pb2 import SessionSettings
from tests.benchmarks.figures import INSTALLED, PEERS, Figure, interleaved, server, user
from tests.support.world import eventually

NAMES = {"langgraph": "LangGraph", "dbos": "DBOS", "dbos-wal": "DBOS in WAL mode", "sqlite": "two bare commits"}


def measure():
    yield from compare(lone_steps=300, slow_disk=False)
    yield from compare(lone_steps=100, slow_disk=True)


def compare(lone_steps, slow_disk):
    with user() as world:
        if slow_disk:
            slow_down_syncs(world)
        (root := world.folder / "plain").mkdir()
        (root / "notes.txt").write_text("x" * 256)
        contenders = {"ours": ours(world, root)}
        contenders |= {name: peer(world, kind, root) for kind, name in NAMES.items()}
        contenders["bare gRPC"] = stepping(server(world, sys.executable, PEERS / "bare_effects.py", root / "notes.txt"))
        for name, unit, callers, steps, figure in [
            ("Effects from 64 turns at once", "a second", 64, 20, lambda seconds: 64 * 20 / seconds),
            ("One effect alone", "ms", 1, lone_steps, lambda seconds: seconds * 1000 / lone_steps),
        ]:
            seconds = interleaved(3, **{key: partial(each, callers, steps) for key, each in contenders.items()})
            figures = {key: figure(each) for key, each in seconds.items()}
            yield Figure(name + ", on a slow disk" * slow_disk, unit, figures.pop("ours"), figures)
        if not slow_disk:
            seconds = interleaved(3, empty=partial(contenders["ours"], 64, 0), full=partial(contenders["ours"], 64, 20))
            yield Figure("64 turns with no effect", "ms", seconds["empty"] * 1000, {"with 20": seconds["full"] * 1000})


def slow_down_syncs(world):
    library = world.folder / "slow_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_disk.c")], check=True)
    world.client.stop_kernel()
    world.env["LD_PRELOAD"] = str(library)
    # A kernel that a client starts would not inherit that.
    world.start("-m", "supervisor_kernel", world.state, "--foreground", program=sys.executable)
    world.cleanup.callback(world.client.stop_kernel)
    eventually(world.client.kernel_status)


def ours(world, root):
    address = f"unix://{world.folder}/engine.sock"
    server(world, sys.executable, Path(__file__).with_name("looping_engine.py"), address).stdout.readline()
    engine = EngineSpec(address=address, base_url=world.model.base_url, model="none")
    client = world.cleanup.enter_context(world.client)

    def turn(session, steps):
        assert client.run_turn(session, str(steps)).wait().status == ATTEMPT_STATUS_COMPLETED

    def run(callers, steps):
        sessions = [
            client.open_session(None, SessionSettings(root=str(root), engine=engine)).name for _ in range(callers)
        ]
        began = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(turn, sessions, [steps] * callers))
        return time.perf_counter() - began

    return run


def peer(world, kind, root):
    return stepping(server(world, INSTALLED / "venv/bin/python", PEERS / "steps.py", kind, root / "notes.txt"))


def stepping(process):
    def run(callers, steps):
        print(callers, steps, file=process.stdin)
        return float(process.stdout.readline())

    return run
