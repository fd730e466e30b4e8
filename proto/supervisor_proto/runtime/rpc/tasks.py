"""Two asyncio helpers: tasks with an owner, and the sending half of a stream."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from supervisor_proto.runtime.rpc.channels import batched

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Tasks:
    """Tasks that outlive the code that starts them. The owner hears of each failure, and waits for or cancels them."""

    def __init__(self, on_error: Callable[[BaseException], object]) -> None:
        self._on_error = on_error
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def __iter__(self) -> Iterator[asyncio.Task[Any]]:
        return iter(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._own(asyncio.create_task(work))

    def take_current_from(self, owner: "Tasks") -> None:
        task = asyncio.current_task()
        assert task
        owner._running.remove(task)
        task.remove_done_callback(owner._finished)
        self._own(task)

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    def _own(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


class Outbox(Generic[M]):
    """Lets many tasks send on one gRPC stream, in order. A producer that could flood it awaits `drain`."""

    _HIGH_WATER = 256

    def __init__(self) -> None:
        self._queue: deque[M] = deque()
        self._arrival: asyncio.Future[None] | None = None
        self._has_room = asyncio.Event()
        self.closed = False

    def send(self, message: M) -> None:
        if not self.closed:
            self._queue.append(message)
            self._wake()

    async def drain(self) -> None:
        while len(self._queue) > self._HIGH_WATER and not self.closed:
            self._has_room.clear()
            await self._has_room.wait()

    def close(self) -> None:
        """End the stream after what is already queued."""
        self.closed = True
        self._wake()
        self._has_room.set()

    async def __aiter__(self) -> AsyncIterator[M]:
        while self._queue or await self._fills():
            self._has_room.set()
            yield self._queue.popleft()

    async def batches(self) -> AsyncIterator[list[M]]:
        """Whatever has queued up, together. A gRPC message costs far more than what it carries."""
        while self._queue or await self._fills():
            ready, self._queue = self._queue, deque()
            self._has_room.set()
            for batch in batched(ready):
                yield batch

    async def _fills(self) -> bool:
        if not self.closed:
            self._arrival = asyncio.Future()
            await self._arrival
        return bool(self._queue)

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
