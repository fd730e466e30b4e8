"""steps.py langgraph|dbos|dbos-wal|sqlite FILE: for each line "CALLERS STEPS", prints the seconds that they took.

Each step reads FILE, as ours does, and each is synced to disk before the next begins.
"""

import itertools
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

kind, read = sys.argv[1], Path(sys.argv[2]).read_text
database = Path(f"{kind}.db").absolute()


def langgraph():
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        left: int
        text: str

    builder = StateGraph(State).add_node("step", lambda state: {"left": state["left"] - 1, "text": read()})
    builder.add_edge(START, "step").add_conditional_edges("step", lambda state: "step" if state["left"] else END)
    connection = sqlite3.connect(database, check_same_thread=False)
    graph, threads = builder.compile(checkpointer=SqliteSaver(connection)), itertools.count()
    assert connection.execute("PRAGMA synchronous").fetchone() == (2,)

    def run(steps):
        config = {"configurable": {"thread_id": str(next(threads))}, "recursion_limit": steps + 10}
        graph.invoke({"left": steps, "text": ""}, config, durability="sync")

    return run


def dbos():
    from dbos import DBOS

    if kind == "dbos-wal":
        sqlite3.connect(database).execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", "log_level": "ERROR"})

    @DBOS.step()
    def step():
        return read()

    @DBOS.workflow()
    def run(steps):
        for _ in range(steps):
            step()

    DBOS.launch()
    return run


def sqlite():
    """The floor: two synced commits, in one process."""
    connection, turn = sqlite3.connect(database, isolation_level=None, check_same_thread=False), threading.Lock()
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE journal (body)")

    def run(steps):
        for _ in range(steps):
            for body in (lambda: "planned", read):
                with turn:
                    connection.execute("INSERT INTO journal VALUES (?)", [body()])

    return run


workflow = {"langgraph": langgraph, "sqlite": sqlite}.get(kind, dbos)()
for line in sys.stdin:
    callers, steps = map(int, line.split())
    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(workflow, [steps] * callers))
    print(time.perf_counter() - began, flush=True)
