"""Two asyncio helpers: tasks with an owner, and the sending half of a stream."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Tasks:
    """Tasks that outlive the code that starts them. The owner hears of each failure, and waits for or cancels them."""

    def __init__(self, on_error: Callable[[BaseException], object]) -> None:
        self._on_error = on_error
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


class Outbox(Generic[T]):
    """Lets many tasks send on one gRPC stream, in order. A producer that could flood it awaits `drain`."""

    _HIGH_WATER = 256

    def __init__(self) -> None:
        self._queue: asyncio.Queue[T | None] = asyncio.Queue()
        self._has_room = asyncio.Event()
        self.closed = False

    def send(self, message: T) -> None:
        if not self.closed:
            self._queue.put_nowait(message)

    async def drain(self) -> None:
        while self._queue.qsize() > self._HIGH_WATER and not self.closed:
            self._has_room.clear()
            await self._has_room.wait()

    def close(self) -> None:
        """End the stream after what is already queued."""
        self.closed = True
        self._queue.put_nowait(None)
        self._has_room.set()

    async def __aiter__(self) -> AsyncIterator[T]:
        while (message := await self._queue.get()) is not None:
            self._has_room.set()
            yield message
