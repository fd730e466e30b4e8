"""A process that the launcher has started."""

import asyncio
from contextlib import suppress
from typing import Protocol

import psutil

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.psutil_errors import UNSEEN


class Process(Protocol):
    """`stdin`, `stdout` and `stderr` are streams where they were given as pipes, and otherwise None."""

    # Zero in a sandbox, whose processes have numbers of their own.
    pid: int
    stdin: asyncio.StreamWriter | None
    stdout: asyncio.StreamReader | None
    stderr: asyncio.StreamReader | None

    @property
    def exit_code(self) -> int | None:
        """None while it runs. Negative if a signal killed it."""

    async def wait(self) -> int:
        """For its exit, and not for its pipes to close. A child that it left behind can hold those open for ever."""

    def close(self) -> None:
        """Close its pipes, and kill it if it still runs."""

    async def listening_port(self) -> int:
        """A port on our loopback that leads to the one it serves on. Raises ConnectionError if there is none."""


class PlainProcess(asyncio.subprocess.SubprocessStreamProtocol):
    """One with no sandbox. It stands in for asyncio's own Process, whose `wait` also waits for the pipes."""

    transport: asyncio.SubprocessTransport
    pid: int

    def __init__(self) -> None:
        super().__init__(limit=limits.AGENT_FRAME_BYTES, loop=asyncio.get_running_loop())
        self._exited = asyncio.Event()

    @property
    def exit_code(self) -> int | None:
        return self.transport.get_returncode()

    async def wait(self) -> int:
        await self._exited.wait()
        assert self.exit_code is not None
        return self.exit_code

    def close(self) -> None:
        self.transport.close()

    async def listening_port(self) -> int:
        return await asyncio.to_thread(self._listening_port)

    def process_exited(self) -> None:
        """Called by asyncio."""
        super().process_exited()
        self._exited.set()

    def _listening_port(self) -> int:
        with suppress(*UNSEEN):
            started = psutil.Process(self.pid)
            # The program may be a script that runs the real one. Parents come first, since children may be servers too.
            for process in [started, *started.children(recursive=True)]:
                for connection in process.net_connections("tcp"):
                    if connection.status == psutil.CONN_LISTEN:
                        return connection.laddr[1]
        raise ConnectionError("it listens on no port")
