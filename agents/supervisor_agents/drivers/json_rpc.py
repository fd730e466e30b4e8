"""JSON-RPC with an agent's process, for ACP and for Codex."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar

from acp.connection import Connection
from acp.exceptions import RequestError

from supervisor_agents.drivers.agent_process import AgentProcess
from supervisor_agents.frames import Frame, text_at, to_text
from supervisor_proto.runtime.text import one_line

T = TypeVar("T")

# Given a notification's method and parameters. It is not async, which keeps notifications in order.
OnNotification = Callable[[str, Any], None]
OnRequest = Callable[[str, Any], Awaitable[Frame]]


class Peer:
    """The agent, as the other end of a JSON-RPC connection."""

    def __init__(self, process: AgentProcess, on_notification: OnNotification, on_request: OnRequest) -> None:
        self._process = process
        self._hung_up: asyncio.Future[None] = asyncio.Future()

        async def handle(method: str, params: Any, is_notification: bool) -> Frame | None:
            if not is_notification:
                return await on_request(method, params)
            on_notification(method, params)
            return None

        self._connection = Connection(handle, self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def request(self, method: str, params: Frame) -> Any:
        """Raises `RequestError` for an error reply."""
        try:
            return await self._connection.send_request(method, params)
        except ConnectionError:
            raise await self._process.failure() from None

    async def notify(self, method: str, params: Frame) -> None:
        await self._process.send({"jsonrpc": "2.0", "method": method, "params": params})

    async def wait_for(self, outcome: asyncio.Future[T]) -> T:
        """Wait for something that a notification brings about, unless the agent dies first."""
        either: list[asyncio.Future[Any]] = [outcome, self._hung_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            raise await self._process.failure()
        return outcome.result()

    # `Connection` uses this object as its transport, through the three methods below.

    async def send(self, message: Frame) -> None:
        await self._process.send(message)

    async def receive(self) -> Frame | None:
        while (frame := await self._process.receive()) is not None:
            if isinstance(frame.get("method"), str) or ("id" in frame and frame.keys() & {"result", "error"}):
                # Each frame is handled in a task of its own. Let the last one run, so that they cannot pile up.
                await asyncio.sleep(0)
                return frame
            self._process.keep_as_diagnostic(to_text(frame))
        await asyncio.sleep(0)
        self._hung_up.set_result(None)
        return None

    async def close(self) -> None:
        await self._process.close()


def describe_error(error: RequestError) -> str:
    details = text_at(error.data, "details") or text_at(error.data, "message") or text_at(error.data)
    return one_line(": ".join(filter(None, [str(error), details])), 500).rstrip(".")
