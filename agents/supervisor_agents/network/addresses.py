"""The address that an agent's model is served at."""

import asyncio
import errno
import socket
import urllib.request
from urllib.parse import urlsplit, urlunsplit

import psutil

_CONNECT_TIMEOUT_S = 3


def without_login(url: str) -> str:
    """The URL without the parts that could hold a key, so that it can be stored and shown. Empty if it is no URL."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not url.strip().isprintable():
        return ""
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", ""))


def proxy_for(url: str, variables: dict[str, str]) -> str | None:
    """The proxy that `variables` name for a URL. They are the client's, which differ from this process's own."""
    settings = {
        name.lower().removesuffix("_proxy"): value
        for name, value in sorted(variables.items())
        if name.lower().endswith("_proxy")
    }
    parts = urlsplit(url)
    bypass = urllib.request.proxy_bypass_environment(parts.netloc, settings)  # type: ignore[attr-defined]
    if bypass or parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    return settings.get(parts.scheme) or settings.get("all") or None


async def refuses_connections(url: str, variables: dict[str, str]) -> bool:
    """Try the address, to tell a wrong port from a lost network. Some agents say only that they could not connect."""
    parts = urlsplit(without_login(url))
    if not parts.hostname or proxy_for(url, variables):
        return False
    try:
        port = parts.port or (443 if parts.scheme == "https" else 80)
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except (OSError, ValueError) as error:
        return was_refused(error)
    writer.close()
    return False


def was_refused(error: BaseException | None) -> bool:
    """Whether a refused connection lies behind this error."""
    if error is None:
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(map(was_refused, error.exceptions))
    # For a name with several addresses, asyncio keeps only the text of each error.
    is_refusal = isinstance(error, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(error)
    return is_refusal or was_refused(error.__cause__ or error.__context__)


def own_ips() -> list[str]:
    """Those of this machine."""
    addresses = (address for interface in psutil.net_if_addrs().values() for address in interface)
    return [each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6)]
