"""The Ray actor on a node. It starts the node service, and is the far end of the tunnel to it.

It is sent as source, with tunnel.py, so that it runs on a node that has another version of ours, or none, and can say
so. That is why it imports nothing else of ours.
"""

import asyncio
import importlib
import json
import os
import sys
from typing import Any

from supervisor_agents.cluster.tunnel import Frame, Tunnel


class NodeActor:
    """Ray may fail a call that did arrive. So batches are numbered, and one that is sent again is delivered once."""

    def __init__(self, batch_bytes: int) -> None:
        self._tunnel = Tunnel(batch_bytes)
        self._sockets: dict[str, str] = {}
        self._connections: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._sending, self._receiving = asyncio.Lock(), asyncio.Lock()
        self._last_delivered = 0
        self._last_taken: tuple[int, list[Frame]] = (0, [])

    async def start(self, version: str, owner: str, node_id: str) -> dict[str, Any]:
        """Either `lacks`, which says why it could not, or `is_secured`."""
        try:
            installed = importlib.import_module("supervisor_proto.runtime.version").__version__
        except ImportError:
            return {"lacks": f"agent-supervisor {version}, which is not installed for {sys.executable}"}
        if installed != version:
            return {"lacks": f"agent-supervisor {version} (it has {installed})"}

        # It ends all that it has started when its input closes, as that does however this process ends.
        service = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "supervisor_agents.cluster.node", owner, node_id),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd="/",
            start_new_session=True,
        )
        assert service.stdout
        last_words = b"it said nothing"
        async for line in service.stdout:
            if line.startswith(b"{"):
                self._sockets = json.loads(line)
                self._keep(self._close_after(service))
                return {"is_secured": is_secured()}
            last_words = line
        return {"lacks": f"a node service that starts ({last_words.decode(errors='replace').strip()})"}

    async def send(self, batch_number: int, frames: list[Frame]) -> None:
        async with self._sending:
            if batch_number <= self._last_delivered:
                return
            self._last_delivered = batch_number
            for frame in frames:
                number, service, _ = frame
                if number not in self._connections:
                    await self._connect(number, service)
                self._tunnel.deliver(frame)

    async def receive(self, batch_number: int) -> list[Frame]:
        """Empty once the node service has ended."""
        async with self._receiving:
            if batch_number > self._last_taken[0]:
                self._last_taken = batch_number, await self._tunnel.next_batch()
            return self._last_taken[1]

    async def _connect(self, number: int, service: str) -> None:
        self._connections.add(number)
        try:
            reader, writer = await asyncio.open_unix_connection(self._sockets[service])
        except OSError:
            self._tunnel.close()
            return
        self._tunnel.attach(number, writer)
        self._keep(self._tunnel.carry(number, service, reader))

    async def _close_after(self, service: asyncio.subprocess.Process) -> None:
        await service.wait()
        self._tunnel.close()

    def _keep(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def is_secured() -> bool:
    """Whether this process's Ray uses both its token and TLS."""
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    return bool(is_token_auth_enabled()) and os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true")
