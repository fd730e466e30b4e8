"""How threads that wait on the kernel hand their results to the one that owns the screen."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from supervisor_proto.runtime.errors import SupervisorError

_BACKLOG = 1000

Callback = Callable[[], object]


class ScreenQueue:
    """It outlives event loops: there is none while a slash command runs, and callbacks wait for the next."""

    def __init__(self, on_error: Callable[[SupervisorError], None]) -> None:
        self._on_error = on_error
        self._callbacks: queue.Queue[Callback] = queue.Queue(_BACKLOG)
        self._wake: Callback = lambda: None

    def in_thread(self, work: Callback) -> None:
        def run() -> None:
            try:
                work()
            except SupervisorError as error:
                self.post(partial(self._on_error, error))

        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()

    def post(self, callback: Callback) -> None:
        """From another thread, which waits here if the screen has fallen behind."""
        self._callbacks.put(callback)
        with suppress(RuntimeError):  # That loop has closed.
            self._wake()

    async def batches(self) -> AsyncIterator[list[Callback]]:
        """The first comes at once, even if it is empty."""
        arrived = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, arrived.set)
        while True:
            arrived.clear()
            yield [self._callbacks.get() for _ in range(self._callbacks.qsize())]
            await arrived.wait()
