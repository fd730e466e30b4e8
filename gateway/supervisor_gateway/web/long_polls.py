"""Requests that wait on one of the kernel's streams. There is room for only so many, and they end on demand."""

import asyncio
import os
import re
from typing import Any, TypeVar

from aiohttp import web

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Feed
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.rpc.connection import Stream
from supervisor_proto.runtime.text import one_line

T = TypeVar("T")

_CAPACITY_VARIABLE = "AGENT_SWITCHBOARD_WAIT_CAP"


class LongPolls:
    def __init__(self) -> None:
        capacity = os.environ.get(_CAPACITY_VARIABLE) or str(limits.HTTP_LONG_POLLS)
        if not re.fullmatch(r"[0-9]{1,4}", capacity):
            raise InvalidArgument(f"{_CAPACITY_VARIABLE}: {one_line(capacity)!r} is not a number from 0 to 9999.")
        self.capacity = int(capacity)
        self._open: set[Feed[Any] | Stream[Any]] = set()
        self._draining = False

    async def first(self, stream: Feed[T] | Stream[T], timeout_ms: int = limits.HTTP_WAIT_MS_MAX) -> T | None:
        """None if nothing came in time, or the server is stopping."""
        if self._draining:
            return None
        if len(self._open) >= self.capacity:
            message = f"{self.capacity} long polls are open, which is the cap. Retry, or raise {_CAPACITY_VARIABLE}."
            raise web.HTTPServiceUnavailable(text=message, headers={"Retry-After": "1"})
        self._open.add(stream)
        timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, stream.cancel)
        try:
            return await asyncio.to_thread(lambda: next(iter(stream), None))
        finally:
            timer.cancel()
            stream.cancel()
            self._open.remove(stream)

    def drain(self) -> None:
        self._draining = True
        for stream in self._open:
            stream.cancel()
