"""Who may ask. Any page that the user has open can send requests to a local port."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from supervisor_proto.runtime.settings.web_address import STATE_HEADER, state_mark
from supervisor_proto.runtime.settings.web_token import own_token, spend_ticket
from supervisor_proto.runtime.system.paths import StatePaths

_HEADERS = {
    # Even if an agent's text became markup, it could neither run nor send anything away.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def add_headers(paths: StatePaths) -> Callable[[web.Request, web.StreamResponse], Awaitable[None]]:
    headers = _HEADERS | {STATE_HEADER: state_mark(paths)}

    async def on_prepare(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    return on_prepare


def refusing_strangers(own_host: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        arrived_at = request.get_extra_info("sockname", ("",))[0]
        if not _is_ours(host, {"localhost", own_host.lower(), arrived_at}):
            raise web.HTTPForbidden(text="The Host header does not name this server. Use 127.0.0.1 or localhost.")
        # A browser sends no Origin for an image or a script. A link from elsewhere may still open the dashboard.
        is_embedded = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/"
        if is_embedded or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="A page of another origin may not use this server.")
        return await handler(request)

    return guard


def _is_ours(host: str, names: set[str]) -> bool:
    """Any other name could have been pointed at this machine by its owner. The port is free, for SSH tunnels."""
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.hostname and parts.netloc == host and parts.username is None:
            return parts.hostname in names or ipaddress.ip_address(parts.hostname).is_loopback
    return False


class Token:
    def __init__(self, paths: StatePaths) -> None:
        self._paths, self._token = paths, own_token(paths)

    def require(self, request: web.Request) -> None:
        if not hmac.compare_digest(_bearer(request).encode(errors="replace"), self._token.encode()):
            raise _unauthorized("This needs the token. Open the dashboard with `switchboard view`.")

    def is_given(self, request: web.Request) -> bool:
        """A wrong one is refused, so that its sender finds out."""
        if "Authorization" not in request.headers:
            return False
        self.require(request)
        return True

    def for_ticket(self, request: web.Request) -> str:
        if not spend_ticket(self._paths, _bearer(request)):
            raise _unauthorized("This link has been used, or has expired. Run `switchboard view` for another.")
        return self._token


def _bearer(request: web.Request) -> str:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else ""


def _unauthorized(message: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=message, headers={"WWW-Authenticate": "Bearer"})
