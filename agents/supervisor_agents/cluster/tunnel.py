"""One end of many socket connections that share a pair of Ray calls.

It needs no port, token or certificate of ours. This module is sent to nodes as source, so it imports nothing of ours.
"""

import asyncio
from collections import deque

# A connection's number, the service that it leads to, and its next bytes. No bytes means that it has closed.
Frame = tuple[int, str, bytes]

_FRAME_OVERHEAD_BYTES = 64


class Tunnel:
    """What waits here is bounded by gRPC's own flow control."""

    def __init__(self, batch_bytes: int) -> None:
        self._batch_bytes = batch_bytes
        self._writers: dict[int, asyncio.StreamWriter] = {}
        self._outgoing: deque[Frame] = deque()
        self._has_news = asyncio.Event()
        self.is_closed = False

    def attach(self, number: int, writer: asyncio.StreamWriter) -> None:
        self._writers[number] = writer

    async def carry(self, number: int, service: str, reader: asyncio.StreamReader) -> None:
        """Send on what an attached connection says, until it closes."""
        try:
            while not self.is_closed and (data := await reader.read(self._batch_bytes)):
                self._queue((number, service, data))
        except OSError:
            pass
        finally:
            self._writers.pop(number).close()
            self._queue((number, service, b""))

    def deliver(self, frame: Frame) -> None:
        number, _, data = frame
        writer = self._writers.get(number)
        if writer and data:
            writer.write(data)
        elif writer:
            writer.close()

    async def next_batch(self) -> list[Frame]:
        """Waits until there is something for the other end. Empty once the tunnel is closed."""
        while not (self._outgoing or self.is_closed):
            self._has_news.clear()
            await self._has_news.wait()
        batch: list[Frame] = []
        size = 0
        while self._outgoing and not self.is_closed:
            size += len(self._outgoing[0][2]) + _FRAME_OVERHEAD_BYTES
            if batch and size > self._batch_bytes:
                break
            batch.append(self._outgoing.popleft())
        return batch

    def close(self) -> None:
        self.is_closed = True
        self._has_news.set()
        for writer in self._writers.values():
            writer.transport.abort()

    def _queue(self, frame: Frame) -> None:
        self._outgoing.append(frame)
        self._has_news.set()
