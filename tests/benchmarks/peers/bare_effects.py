"""The floor under an effect: our four processes, our calls and our rows, and none of our code.

bare_effects.py FILE: for each line "CALLERS STEPS", prints the seconds that they took. As in the product, each caller
has a stream to the kernel and one to the engine, all share one to the tool host, and what is ready together is sent and
committed together. A turn begins with three calls to the services, and commits four times. Each commit writes a record,
a log entry and an event into our own tables. There is no protobuf, fence, check or redaction, and no log is followed.
"""

import asyncio
import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apsw
import grpc

from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS, SERVER_OPTIONS
from supervisor_proto.runtime.server.state_file import read_migrations

FILE = Path(sys.argv[1])
read = FILE.read_bytes
ROWS = """
    INSERT INTO effects VALUES (NULL, :id, :turn, :turn, 0, :body) ON CONFLICT DO UPDATE SET body = :body;
    INSERT INTO log_entries VALUES (NULL, :turn, :turn, :body);
    INSERT INTO events VALUES (NULL, 0, 'effect', :id, :turn, :turn, 'dispatched', 'succeeded', 'read_file');
"""


class Batches:
    """Calls `handle` with all that has queued up since the last call. It returns a result for each."""

    def __init__(self, handle):
        self.queue = asyncio.Queue()
        self.task = asyncio.create_task(self.run(handle))

    def add(self, item):
        done = asyncio.Future()
        self.queue.put_nowait((item, done))
        return done

    async def run(self, handle):
        while True:
            batch = [await self.queue.get()]
            batch += [self.queue.get_nowait() for _ in range(self.queue.qsize())]
            results = await handle([item for item, _ in batch])
            for (_, done), result in zip(batch, results, strict=True):
                done.set_result(result)


async def describe(request, context):
    return request


async def serve(role, run):
    server = grpc.aio.server(options=SERVER_OPTIONS)
    methods = {"Run": grpc.stream_stream_rpc_method_handler(run), "Ask": grpc.unary_unary_rpc_method_handler(describe)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
    server.add_insecure_port(f"unix:{role}.sock")
    await server.start()
    print(flush=True)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


def start(role):
    """It leaves when its pipe closes, so keep the process."""
    process = subprocess.Popen([sys.executable, __file__, FILE, role], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


async def engine():
    async def run(_, context):
        steps = int(await context.read())
        for request in [b"identify", *[b"read_file"] * steps]:
            await context.write(request)
            await context.read()

    await serve("engine", run)


async def tool_host():
    async def run(requests, context):
        async for request in requests:
            await context.write(b"\0".join(read() for _ in request.split(b"\0")))

    await serve("tool_host", run)


async def kernel():
    db = apsw.Connection("bare.db")
    db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").fetchall()
    for migration in read_migrations("supervisor_kernel.db"):
        db.execute(migration)
    services = {role: start(role) for role in ("engine", "tool_host")}
    to_engine, to_tools = (grpc.aio.insecure_channel(f"unix:{role}.sock", CHANNEL_OPTIONS) for role in services)
    tools = to_tools.stream_stream("/Bare/Run")()

    async def commit(records):
        db.execute("BEGIN")
        db.executemany(ROWS, records)
        if len(records) == 1:
            db.execute("COMMIT")
        else:
            await asyncio.to_thread(db.execute, "COMMIT")
        return records

    async def perform(calls):
        await tools.write(b"\0".join(calls))
        return (await tools.read()).split(b"\0")

    journal, orders = Batches(commit), Batches(perform)

    async def run(_, context):
        steps, turn = await context.read(), uuid.uuid4().hex
        own_record = {"id": turn, "turn": turn, "body": b"turn"}
        await asyncio.gather(*(channel.unary_unary("/Bare/Ask")(b"describe") for channel in (to_engine, to_tools)))
        await to_tools.unary_unary("/Bare/Ask")(b"baseline")
        await journal.add(own_record)
        await context.write(b"accepted")
        stream = to_engine.stream_stream("/Bare/Run")()
        await stream.write(steps)
        async for request in stream:
            record = {"id": uuid.uuid4().hex, "turn": turn, "body": request}
            await journal.add(record)
            if request != b"identify":
                record["body"] = await orders.add(request)
                await journal.add(record)
            await stream.write(record["body"])
        await journal.add(own_record)
        await journal.add(own_record)
        await context.write(b"ended")

    await serve("kernel", run)


def client():
    with start("kernel"), grpc.insecure_channel("unix:kernel.sock", CHANNEL_OPTIONS) as channel:

        def turn(steps):
            assert list(channel.unary_stream("/Bare/Run")(b"%d" % steps)) == [b"accepted", b"ended"]

        for line in sys.stdin:
            callers, steps = map(int, line.split())
            began = time.perf_counter()
            with ThreadPoolExecutor(callers) as pool:
                list(pool.map(turn, [steps] * callers))
            print(time.perf_counter() - began, flush=True)


if sys.argv[2:]:
    asyncio.run({"kernel": kernel, "engine": engine, "tool_host": tool_host}[sys.argv[2]]())
else:
    client()
