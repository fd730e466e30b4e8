"""A process in a bubblewrap sandbox."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE

from supervisor_proto.runtime import limits


class KeptProcess:
    """A child of the keeper's, which tells us how it starts and ends."""

    def __init__(self, kill: Callable[[], None], way_in: Callable[[], Awaitable[int]]) -> None:
        """Both are the sandbox's. To kill this process is to kill all that is in that."""
        self._kill, self._way_in = kill, way_in
        self.pid = 0
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout: asyncio.StreamReader | None = None
        self.stderr: asyncio.StreamReader | None = None
        self._answers = asyncio.StreamReader()
        self._transports: list[asyncio.BaseTransport] = []
        self._exit: asyncio.Task[int] | None = None

    @property
    def exit_code(self) -> int | None:
        return self._exit.result() if self._exit and self._exit.done() else None

    async def connect(self, streams: Sequence[int], theirs: ExitStack) -> list[int]:
        """The descriptors for the keeper: that for its answers, and then the streams. `theirs` closes our copies."""
        # Not a pipe, which anything in the sandbox could open again through /proc, and write an exit code in.
        descriptors = [await self._pipe_to(self._answers, theirs, [each.detach() for each in socket.socketpair()])]
        for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
            if stream == DEVNULL:
                descriptors.append(os.open(os.devnull, os.O_RDWR))
                theirs.callback(os.close, descriptors[-1])
            elif stream != PIPE:
                descriptors.append(stream)
            elif name == "stdin":
                descriptors.append(await self._pipe_from_us(theirs))
            else:
                setattr(self, name, asyncio.StreamReader(limits.AGENT_FRAME_BYTES))
                descriptors.append(await self._pipe_to(getattr(self, name), theirs))
        return descriptors

    async def until_started(self, program: str) -> None:
        said = await self._answers.readline()
        if said != b"0\n":
            self._close_pipes()
            number = int(said or 0)
            raise OSError(number, os.strerror(number) if number else "The sandbox has closed", program)
        self._exit = asyncio.create_task(self._read_exit_code())

    async def wait(self) -> int:
        assert self._exit
        return await asyncio.shield(self._exit)

    def close(self) -> None:
        if self.exit_code is None:
            self._kill()
        self._close_pipes()

    async def listening_port(self) -> int:
        return await self._way_in()

    async def _read_exit_code(self) -> int:
        """With no answer, the sandbox has closed and killed it."""
        return int(await self._answers.readline() or -signal.SIGKILL)

    async def _pipe_to(self, reader: asyncio.StreamReader, theirs: ExitStack, ends: Sequence[int] = ()) -> int:
        read_end, write_end = ends or os.pipe()
        theirs.callback(os.close, write_end)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(read_end, "rb", 0)
        )
        self._transports.append(transport)
        return write_end

    async def _pipe_from_us(self, theirs: ExitStack) -> int:
        read_end, write_end = os.pipe()
        theirs.callback(os.close, read_end)
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(write_end, "wb", 0)
        )
        self._transports.append(transport)
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        return read_end

    def _close_pipes(self) -> None:
        for transport in self._transports:
            transport.close()
