"""A long record beside an empty one, and a long session beside a short one."""

import sqlite3
import time
from contextlib import closing

from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.runtime.client import Client
from supervisor_proto.v1.common_pb2 import EngineSpec
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED
from supervisor_proto.v1.sessions_pb2 import SessionSettings
from tests.benchmarks.figures import Figure, cold, interleaved, timed, user

# Two days old, so that retention keeps them and the board does not show them. A fifth are the waited-for task's own.
FILL = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
INSERT INTO {table} SELECT NULL, {columns} FROM numbers
"""
TASK = "iif(n % 5, 'task-' || (n % 999), 'work')"
EVENTS = "{at}, iif(n % 2, 'lane', 'effect'), 'run-' || n, " + TASK + ", 'l' || (n % 50), 'RUNNING', 'DONE', ''"
LANES = "'run-' || n, " + TASK + ", 'l' || n, 1, TRUE, {at}, FALSE, n, x''"


def measure():
    with user() as world:
        states = {"full": world.folder / "full" / "state.db", "empty": world.state}
        fill(world, states["full"])
        clients = {name: world.cleanup.enter_context(Client(state)) for name, state in states.items()}
        world.cleanup.callback(clients["full"].stop_kernel)
        for state in states.values():
            world.run("--state", state, "--task", "work", "--lane", "now", "--exec", "true", program="agent-dispatch")
        world.model.play(Reply(text="Hello.", when="Hi.", repeat=True))

        def start(name):
            return lambda: clients[name].stop_kernel() and timed(clients[name].start_kernel)()

        for title, contender in [
            ("`status`", lambda name: cold(world, "switchboard", "--state", states[name], "status", "--json")),
            (
                "`wait`",
                lambda name: cold(world, "switchboard", "--state", states[name], "wait", "--task", "work", "--json"),
            ),
            ("A new turn", lambda name: timed(lambda: turn(clients[name], session_on(world, clients[name]), "Hi."))),
            ("Kernel start", start),
        ]:
            took = interleaved(9, **{name: contender(name) for name in states})
            yield Figure(f"{title}, with a million events", "ms", took["full"], {"empty": took["empty"]})

        client = clients["empty"]
        sessions = {name: long_session(world, client, turns) for name, turns in [("short", 3), ("long", 30)]}
        took = interleaved(5, **{name: timed(turn, client, session, "Hi.") for name, session in sessions.items()})
        yield Figure("A turn after 3,000 messages", "ms", took["long"], {"after 300": took["short"]})


def fill(world, state):
    for verb in ("start", "stop"):
        world.run("--state", state, "kernel", verb)
    at = int(time.time() - 2 * 86_400) * 1000
    with closing(sqlite3.connect(state)) as database, database:
        database.execute(FILL.format(count=1_000_000, table="events", columns=EVENTS.format(at=at)))
        database.execute(FILL.format(count=100_000, table="lanes", columns=LANES.format(at=at)))


def session_on(world, client):
    engine = EngineSpec(base_url=world.model.base_url, model="scripted")
    return client.open_session(None, SessionSettings(root=str(world.root), engine=engine)).name


def turn(client, session, prompt):
    assert client.run_turn(session, prompt).wait().status == ATTEMPT_STATUS_COMPLETED


def long_session(world, client, turns):
    world.write({"page.txt": "A line of a source file, more or less.\n" * 25})
    session = session_on(world, client)
    for _ in range(turns):
        world.model.play(Reply(calls=[Call(tool="read_file", arguments={"path": "page.txt"})] * 97), "Read.")
        turn(client, session, "Read it.")
    return session
