"""The clock that leases run on. It stops whenever the kernel could not have heard a heartbeat.

That is while the machine sleeps, while the disk is full, and while the kernel itself is frozen. A kernel that thaws
finds heartbeats waiting and its timers overdue, and the timers run first. By the time of day it would blame a healthy
engine for its own silence.
"""

import asyncio
import time

_TICK_S = 0.2
# A longer gap between two readings is one in which the kernel did not run.
_LONGEST_STEP_MS = 500


class LeaseClock:
    def __init__(self) -> None:
        self.is_stopped = False
        self._now_ms = self._read_at_ms = time.monotonic_ns() // 1_000_000
        self._sleepers = 0
        self._tick: asyncio.TimerHandle | None = None

    def now_ms(self) -> int:
        read_at_ms = time.monotonic_ns() // 1_000_000
        if not self.is_stopped:
            self._now_ms += min(read_at_ms - self._read_at_ms, _LONGEST_STEP_MS)
        self._read_at_ms = read_at_ms
        return self._now_ms

    async def sleep_until(self, at_ms: int) -> None:
        """The clock keeps time only while someone sleeps on it, so that an idle kernel is never woken."""
        self._sleepers += 1
        try:
            if not self._tick:
                self._keep_ticking()
            while (left_ms := at_ms - self.now_ms()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left_ms / 1000)
        finally:
            self._sleepers -= 1

    def _keep_ticking(self) -> None:
        self.now_ms()
        self._tick = asyncio.get_running_loop().call_later(_TICK_S, self._keep_ticking) if self._sleepers else None
