"""The floor under an effect: our three processes, two gRPC hops and two synced commits, and nothing else of ours.

bare_effects.py FILE: for each line "CALLERS STEPS", prints the seconds that they took. As in the product, each caller
has a stream to the engine, all share one to the tool host, and what is ready together is sent and committed together.
There is no client, protobuf, check or index, and a turn costs nothing to begin or end.
"""

import asyncio
import os
import sys
import time
from pathlib import Path

import apsw
import grpc

from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS, SERVER_OPTIONS

FILE = Path(sys.argv[1])
read = FILE.read_bytes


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


async def engine(_, context):
    for _ in range(int(await context.read())):
        await context.write(b"read_file")
        await context.read()


async def tool_host(requests, context):
    async for request in requests:
        await context.write(b"\0".join(read() for _ in request.split(b"\0")))


async def serve(handler):
    server = grpc.aio.server(options=SERVER_OPTIONS)
    methods = {"Run": grpc.stream_stream_rpc_method_handler(handler)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
    server.add_insecure_port(f"unix:{handler.__name__}.sock")
    await server.start()
    print(flush=True)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


async def start(role):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, __file__, FILE, role, stdin=pipe, stdout=pipe)
    await process.stdout.readline()
    return grpc.aio.insecure_channel(f"unix:{role}.sock", CHANNEL_OPTIONS).stream_stream("/Bare/Run")


async def kernel():
    db = apsw.Connection("bare.db")
    db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE journal (body)").fetchall()
    open_turn, tools = await start("engine"), (await start("tool_host"))()

    async def commit(bodies):
        with db:
            db.executemany("INSERT INTO journal VALUES (?)", zip(bodies))
        return bodies

    async def perform(calls):
        await tools.write(b"\0".join(calls))
        return (await tools.read()).split(b"\0")

    journal, orders = Batches(commit), Batches(perform)

    async def turn(steps):
        stream = open_turn()
        await stream.write(b"%d" % steps)
        async for call in stream:
            await stream.write(await journal.add(await orders.add(await journal.add(call))))

    while line := await asyncio.to_thread(sys.stdin.readline):
        callers, steps = map(int, line.split())
        began = time.perf_counter()
        await asyncio.gather(*(turn(steps) for _ in range(callers)))
        print(time.perf_counter() - began, flush=True)


asyncio.run(serve({"engine": engine, "tool_host": tool_host}[sys.argv[2]]) if sys.argv[2:] else kernel())
