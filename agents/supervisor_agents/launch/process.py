"""A process that the launcher has started."""

import asyncio
from contextlib import suppress

import psutil

from supervisor_proto.runtime import limits


class Process(asyncio.subprocess.SubprocessStreamProtocol):
    """`stdin`, `stdout` and `stderr` are streams where they were given as pipes, and otherwise None.

    It stands in for asyncio's own Process, whose `wait` also waits for the pipes to close. A child that the process
    left behind can hold those open for ever.
    """

    transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        super().__init__(limit=limits.AGENT_FRAME_BYTES, loop=asyncio.get_running_loop())
        self._exited = asyncio.Event()

    @property
    def exit_code(self) -> int | None:
        """None while it runs. Negative if a signal killed it."""
        return self.transport.get_returncode()

    async def wait(self) -> int:
        await self._exited.wait()
        assert self.exit_code is not None
        return self.exit_code

    def close(self) -> None:
        """Close its pipes, and kill it if it still runs."""
        self.transport.close()

    def listening_port(self) -> int:
        """The TCP port that it serves on. Blocks, and raises ConnectionError if there is none."""
        with suppress(psutil.Error):
            started = psutil.Process(self.transport.get_pid())
            # The program may be a script that runs the real one. Parents come first, since children may be servers too.
            for process in [started, *started.children(recursive=True)]:
                for connection in process.net_connections("tcp"):
                    if connection.status == psutil.CONN_LISTEN:
                        return connection.laddr[1]
        raise ConnectionError("it listens on no port")

    def process_exited(self) -> None:
        """Called by asyncio."""
        super().process_exited()
        self._exited.set()
