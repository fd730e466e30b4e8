"""Doing an act once, however often it is sent.

A request that is the same as one in flight shares that one's outcome. One with a `request_id` also gets the outcome
after the act has ended. Where a repeat would do harm the kernel is given the id too, and remembers it across a restart
of this server. So an act whose outcome is unknown is not remembered here: when it is sent again, the kernel is asked.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from supervisor_gateway.web.replies import is_final
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server.activity import Activity


class Once:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        # Merges wait their turn for minutes, and must not take the threads that reads need.
        self._threads = ThreadPoolExecutor(limits.HTTP_ACTS_AT_ONCE)
        self._acts: dict[str, asyncio.Task[object]] = {}
        self._remembered: deque[str] = deque()

    def start(self, key: str, act: Callable[[], object], *, remember: bool) -> asyncio.Task[object]:
        """`act` runs in a thread, and to its end even if whoever asked has closed the page."""
        if key not in self._acts:
            task = self._acts[key] = asyncio.create_task(self._see_through(key, act, remember))
            # Nobody may be left to hear of a failure.
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        return self._acts[key]

    async def _see_through(self, key: str, act: Callable[[], object], remember: bool) -> object:
        try:
            with self._activity.holding("act"):
                return await asyncio.get_running_loop().run_in_executor(self._threads, act)
        except Exception as error:
            remember = remember and is_final(error)
            raise
        finally:
            if remember:
                self._remembered.append(key)
            else:
                del self._acts[key]
            if len(self._remembered) > limits.HTTP_ACTS_REMEMBERED:
                del self._acts[self._remembered.popleft()]
