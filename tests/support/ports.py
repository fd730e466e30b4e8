"""Ports for servers that are yet to start, or that must come back on the same one."""

import itertools
import os
import socket
from contextlib import suppress

# Below those that the system hands out, and apart for each worker, so that nothing takes one in the meantime.
_FIRST = 20_000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.cycle(range(_FIRST, _FIRST + 200))


def free_port():
    for port in itertools.islice(_PORTS, 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError(f"Every port from {_FIRST} is taken.")
