"""Knowing when a server that starts on demand may leave."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import duration_variable


def configured_idle_ms() -> int:
    """Zero means that the server never leaves."""
    if os.environ.get("AGENT_SWITCHBOARD_IDLE_DISABLE") == "1":
        return 0
    for variable in ("AGENT_SUPERVISOR_IDLE", "AGENT_SWITCHBOARD_IDLE_GRACE"):
        if (idle_ms := duration_variable(variable)) is not None:
            return idle_ms
    return limits.KERNEL_IDLE_MS


class Activity:
    """Counts the reasons to stay, and sets `leaving` once there has been none for `idle_ms`."""

    def __init__(self, idle_ms: int) -> None:
        self.idle_ms = idle_ms
        self.reasons: Counter[str] = Counter()
        self.leaving = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def holding(self, reason: str) -> Iterator[None]:
        if self._timer:
            self._timer.cancel()
        self.reasons[reason] += 1
        try:
            yield
        finally:
            self.reasons -= Counter([reason])
            if self.idle_ms and not self.reasons:
                self._timer = asyncio.get_running_loop().call_later(self.idle_ms / 1000, self.leaving.set)
