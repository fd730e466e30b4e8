"""The bridge's process. `agent-supervisor gateway` resolves the flags, and passes them in an open file."""

import json
import signal
import sys
from contextlib import suppress

from google.protobuf.json_format import ParseDict

from supervisor_gateway.stdio.bridge import Bridge, Launch
from supervisor_gateway.stdio.wire import Wire
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.common_pb2 import TurnOptions
from supervisor_proto.v1.sessions_pb2 import SessionSettings


def main() -> None:
    # There is nothing to save, and the kernel interrupts the turns of a client that has died.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(int(sys.argv[1]), encoding="utf-8") as file:
        given = json.load(file)
    launch = Launch(
        ParseDict(given["settings"], SessionSettings()),
        ParseDict(given["defaults"], SessionSettings()),
        ParseDict(given["options"], TurnOptions()),
    )
    tracing.start("bridge")
    wire = Wire(sys.stdin.buffer, sys.stdout.fileno())
    with Client(given["state"]) as client, suppress(ConnectionError):
        bridge = Bridge(client, wire, launch)
        wire.emit("gateway.ready", None, {"version": __version__, "methods": list(bridge.methods)})
        wire.serve(bridge.methods)
        bridge.end_turns()


if __name__ == "__main__":
    main()
