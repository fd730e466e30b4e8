"""The HTTP API that `opencode acp` opens beside ACP. It takes a session's rules, and tells of retries."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from supervisor_agents.drivers.agent_process import AgentProcess

_USER = "supervisor"
_TIMEOUT = httpx2.Timeout(10, read=None)


class Server:
    def __init__(self) -> None:
        self._password = secrets.token_urlsafe()

    def variables(self) -> dict[str, str]:
        """With no password, any process on the machine could drive the agent."""
        return {"OPENCODE_SERVER_USERNAME": _USER, "OPENCODE_SERVER_PASSWORD": self._password}

    @asynccontextmanager
    async def connected(self, process: AgentProcess, root: str) -> AsyncIterator[httpx2.AsyncClient]:
        """Raises ConnectionError if the process has opened no port."""
        port = await process.listening_port()
        # Plain HTTP on loopback, so no certificates are loaded, which is slow.
        async with httpx2.AsyncClient(
            base_url=f"http://127.0.0.1:{port}",
            auth=(_USER, self._password),
            params={"directory": root},
            timeout=_TIMEOUT,
            trust_env=False,
            verify=False,
        ) as client:
            yield client


def json_in(response: httpx2.Response) -> Any:
    return response.raise_for_status().json()
