"""The floor under a lane's end: a Python wrapper, a pidfd, one synced commit and one gRPC message, and nothing else.

bare_exits.py ADDRESS: a call gives the pid of a wrapper. It is answered at once, and again when that has ended.
"""

import asyncio
import os
import sys

import apsw
import grpc

from supervisor_proto.runtime.rpc.channels import SERVER_OPTIONS

db = apsw.Connection("exits.db")
db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE exits (pid)").fetchall()


async def wait(pid, context):
    loop, gone = asyncio.get_running_loop(), asyncio.Event()
    with open(os.pidfd_open(int(pid))) as descriptor:  # noqa: ASYNC230
        loop.add_reader(descriptor, gone.set)
        await context.write(b"watching")
        await gone.wait()
        loop.remove_reader(descriptor)
    db.execute("INSERT INTO exits VALUES (?)", [pid])
    await context.write(b"ended")


async def serve():
    server = grpc.aio.server(options=SERVER_OPTIONS)
    methods = {"Wait": grpc.unary_stream_rpc_method_handler(wait)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
    server.add_insecure_port(sys.argv[1])
    await server.start()
    print(flush=True)
    await server.wait_for_termination()


asyncio.run(serve())
