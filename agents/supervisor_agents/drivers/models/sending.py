"""Sending a request once, and how that fails.

OpenAI's formats are posted with the HTTP client alone. Their SDK takes most of a second to import, and all that it adds
is unwanted: its retries would repeat a billed call unseen, and its stream hides whether a reply was cut short.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from supervisor_agents.drivers.faults import Fault, fault_in
from supervisor_agents.drivers.models.wire import Server
from supervisor_agents.frames import Frame, parse_frame, to_text
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.version import __version__

# A model may think for minutes before its first byte, so only connecting is timed here.
TIMEOUT = httpx2.Timeout(None, connect=15)


class Refused(Exception):
    """The server answered with an error status."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.said)
        self.fault = fault


class NotAnswered(Exception):
    """No response came. `__cause__` is the transport's error."""


@asynccontextmanager
async def post(path: str, server: Server, body: Frame) -> AsyncIterator[AsyncIterator[bytes]]:
    headers = {"Content-Type": "application/json", "User-Agent": f"agent-supervisor/{__version__}"}
    if server.key:
        headers["Authorization"] = f"Bearer {server.key}"
    content = to_text(body | {"stream": True}).encode()
    request = server.transport.build_request(
        "POST", server.url + path, content=content, headers=headers, timeout=TIMEOUT
    )
    try:
        response = await server.transport.send(request, stream=True)
    except httpx2.HTTPError as error:
        raise NotAnswered(str(error) or type(error).__name__) from error
    try:
        if not response.is_success:
            raise Refused(fault_in(await _error_in(response), response.status_code, response.headers))
        yield response.aiter_bytes()
    finally:
        await response.aclose()


async def _error_in(response: httpx2.Response) -> object:
    """JSON, which may be a list, or else text."""
    data = b""
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) > limits.MIB:
            break
    parsed = parse_frame(b'{"body": %s}' % data)
    return parsed["body"] if parsed else data.decode(errors="replace").strip() or response.reason_phrase
