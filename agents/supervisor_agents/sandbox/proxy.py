"""A sandbox's only way to the network: an HTTP proxy, and relays to the ports of this machine that it may reach.

Its sockets listen on the sandbox's own loopback. They were opened inside and handed out, so nothing else on the machine
can connect to them. Names are looked up out here, and only once they are allowed, so DNS carries nothing out either.
"""

import asyncio
import base64
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote, urlsplit

from supervisor_agents.network.addresses import proxy_for
from supervisor_agents.sandbox.blocks import Blocks
from supervisor_agents.sandbox.hosts import Hosts, is_loopback, is_off_limits
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.text import one_line

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_TIMEOUT_S = 30
_CHUNK_BYTES = 256 * 1024
_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_ABOUT_THIS_CONNECTION = re.compile(r"(proxy-[\w-]+|keep-alive|connection):", re.IGNORECASE)


class _Answer(Exception):
    """The proxy's own answer to a request. Most clients show the reason, and few the body."""

    def __init__(self, status: int, reason: str) -> None:
        reason = one_line(reason, 600).encode("ascii", "replace").decode()
        head = f"HTTP/1.1 {status} {reason}\r\nContent-Type: text/plain\r\nContent-Length: {len(reason) + 1}\r\n"
        self.response = f"{head}Connection: close\r\n\r\n{reason}\n".encode()


class Proxy:
    def __init__(self, hosts: Hosts, blocks: Blocks, users_variables: Mapping[str, str]) -> None:
        self._hosts, self._blocks, self._users_variables = hosts, blocks, dict(users_variables)
        # The service that runs this has other work, and must not run out of file descriptors.
        self.room = asyncio.Semaphore(limits.SANDBOX_CONNECTIONS)

    async def serve(self, client: Streams) -> None:
        reader, writer = client
        try:
            await self._serve_request((await reader.readuntil(b"\r\n\r\n")).decode("latin-1"), client)
        except _Answer as answer:
            writer.write(answer.response)

    async def relay(self, port: int, client: Streams) -> None:
        async with _closing(await asyncio.open_connection(self._hosts.on_loopback()[port], port)) as server:
            await join(client, server)

    async def _serve_request(self, head: str, client: Streams) -> None:
        first, *headers = head.removesuffix("\r\n\r\n").split("\r\n")
        method, target, version, host, port = _parse(first)
        if not self._hosts.allows(host, port):
            raise self._refusal(host, port)
        is_tunnel = method == "CONNECT"
        url = f"https://{target}" if is_tunnel else target
        upstream = None if is_loopback(host) else proxy_for(url, self._users_variables)
        if not any(header.lower().startswith("upgrade:") for header in headers):
            # One request to a connection, since the next might be for another host.
            headers = [header for header in headers if not _ABOUT_THIS_CONNECTION.match(header)]
            headers += [] if is_tunnel else ["Connection: close"]
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                streams = await (_connect_to_proxy(upstream) if upstream else self._connect(host, port))
        except (OSError, ValueError) as error:
            raise _Answer(502, f"Bad Gateway: {host}: {str(error) or 'Connection timed out'}") from None

        async with _closing(streams) as server:
            if upstream:
                server[1].write(_head([first, *headers, *_login_for(upstream)]))
            elif is_tunnel:
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = urlsplit(target)._replace(scheme="", netloc="").geturl() or "/"
                server[1].write(_head([f"{method} {path} {version}", *headers]))
            await join(client, server)

    async def _connect(self, host: str, port: int) -> Streams:
        if is_loopback(host):
            return await asyncio.open_connection(self._hosts.on_loopback()[port], port, limit=_CHUNK_BYTES)
        if self._hosts.names_exactly(host, port):
            return await asyncio.open_connection(host, port, limit=_CHUNK_BYTES, happy_eyeballs_delay=0.25)
        # Anyone can make a name that fits a wildcard and leads to this machine. So connect to what was checked.
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        if any(is_off_limits(each) or self._hosts.is_guarded(each) for each in addresses):
            raise self._refusal(host, port)
        for address in addresses[:-1]:
            with suppress(OSError):
                return await asyncio.open_connection(address, port, limit=_CHUNK_BYTES)
        return await asyncio.open_connection(addresses[-1], port, limit=_CHUNK_BYTES)

    def _refusal(self, host: str, port: int) -> _Answer:
        if self._hosts.is_quiet(host):
            return _Answer(403, f"The sandbox refused to connect to {host}.")
        return _Answer(403, describe_blocks([self._blocks.note_host("localhost" if is_loopback(host) else host, port)]))


async def join(one: Streams, other: Streams) -> None:
    """Copy in both directions until both have ended."""
    await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
        else:
            writer.close()
    except OSError:
        writer.close()


def _parse(request_line: str) -> tuple[str, str, str, str, int]:
    """The method, target, version, host and port."""
    if found := _REQUEST_LINE.fullmatch(request_line):
        method, target, version = found.groups()
        with suppress(ValueError):
            parts = urlsplit(f"https://{target}" if method == "CONNECT" else target)
            host = (parts.hostname or "").removesuffix(".")
            # A login or a backslash could make the next proxy read another host than we did.
            if re.fullmatch(r"[\w.:\[\]-]+", parts.netloc) and host and (method == "CONNECT" or parts.scheme == "http"):
                return method, target, version, host, parts.port or (443 if method == "CONNECT" else 80)
    raise _Answer(400, "This is the sandbox's proxy. It takes CONNECT, or a whole http:// URL.")


async def _connect_to_proxy(url: str) -> Streams:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in ("http", "https"):
        raise _Answer(502, f"The sandbox can go through an HTTP proxy, and not a {parts.scheme} one.")
    is_secure = parts.scheme == "https"
    port = parts.port or (443 if is_secure else 80)
    return await asyncio.open_connection(parts.hostname, port, ssl=is_secure or None, limit=_CHUNK_BYTES)


def _login_for(proxy_url: str) -> list[str]:
    parts = urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    if parts.username is None:
        return []
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return [f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}"]


def _head(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


@asynccontextmanager
async def _closing(streams: Streams) -> AsyncIterator[Streams]:
    try:
        yield streams
    finally:
        streams[1].close()
