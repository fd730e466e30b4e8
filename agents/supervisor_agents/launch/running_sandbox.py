"""A sandbox that is open. This is what all kinds share: the proxy that serves it, and its logins."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack

from supervisor_agents.launch.process import Process
from supervisor_agents.sandbox import logins
from supervisor_agents.sandbox.blocks import Blocks
from supervisor_agents.sandbox.plan import Plan
from supervisor_agents.sandbox.proxy import Proxy, Streams
from supervisor_proto.runtime.rpc.tasks import Tasks

# Starts a program outside the sandbox. It takes the options of `subprocess.Popen`.
Spawn = Callable[..., Awaitable[Process]]


class RunningSandbox(ABC):
    def __init__(self, plan: Plan, blocks: Blocks, users_proxies: Mapping[str, str], spawn: Spawn) -> None:
        self.plan, self._spawn = plan, spawn
        self._proxy = Proxy(plan.hosts, blocks, users_proxies)
        self._tasks = Tasks(lambda error: None)
        self._listeners = ExitStack()

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    async def open(self) -> None:
        """Raises EngineNotReady, with the fix."""
        await self._open()
        if self.plan.logins:
            logins.lend(self.plan.folders.logins, self.plan.logins)
            self._tasks.start(self._keep_logins_in_step())

    @abstractmethod
    async def start(
        self, argv: Sequence[str], variables: Mapping[str, str], folder: str, umask: int, streams: Sequence[int]
    ) -> Process:
        """`variables` are added to the plan's. Each of the three streams is a file descriptor, PIPE or DEVNULL."""

    async def close(self) -> None:
        """Whatever runs in it is killed."""
        await self._close()
        await self._tasks.cancel()
        self._listeners.close()
        logins.compare(self.plan.logins)

    @abstractmethod
    async def _open(self) -> None: ...

    @abstractmethod
    async def _close(self) -> None: ...

    def _serve(self, listener: socket.socket, handle: Callable[[Streams], Awaitable[None]]) -> None:
        async def serve_one(connection: socket.socket) -> None:
            try:
                client = await asyncio.open_connection(sock=connection)
                try:
                    await handle(client)
                finally:
                    client[1].close()
            finally:
                self._proxy.room.release()

        async def accept() -> None:
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                await self._proxy.room.acquire()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._tasks.start(serve_one(connection))

        self._listeners.enter_context(listener).setblocking(False)
        self._tasks.start(accept())

    async def _keep_logins_in_step(self) -> None:
        while True:
            await asyncio.sleep(logins.COMPARE_EVERY_S)
            logins.compare(self.plan.logins)
