"""The HTTP client for a model's address, with the user's proxy and certificates."""

import functools
import ssl

import httpx2

from supervisor_agents.network.addresses import proxy_for


def transport_for(url: str, variables: dict[str, str]) -> httpx2.AsyncClient:
    return _transport(proxy_for(url, variables), variables.get("SSL_CERT_FILE"))


@functools.lru_cache(maxsize=16)
def _transport(proxy: str | None, certificates: str | None) -> httpx2.AsyncClient:
    """Shared between turns, since loading certificates is slow. It holds no key."""
    verify = ssl.create_default_context(cafile=certificates) if certificates else True
    # Each running turn holds a connection, so the kernel's own limits are the only ones.
    connections = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    return httpx2.AsyncClient(proxy=proxy, verify=verify, trust_env=False, limits=connections, follow_redirects=True)
