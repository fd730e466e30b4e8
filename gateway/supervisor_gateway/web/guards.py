"""Who may ask. Any page that the user has open can send requests to a local port."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from supervisor_gateway.web.assets import PAGES
from supervisor_gateway.web.grant import Grant
from supervisor_proto.runtime.settings.web_address import STATE_HEADER, state_mark
from supervisor_proto.runtime.settings.web_token import Power, existing_token, own_token, spend_ticket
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


def refusing_strangers(own_host: str, grant: Grant) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        arrived_at = request.get_extra_info("sockname", ("",))[0]
        if not _is_ours(
            host, {"localhost", own_host.lower(), arrived_at, urlsplit(grant.public_origin).hostname or ""}
        ):
            raise web.HTTPForbidden(
                text="The Host header does not name this server. Use 127.0.0.1 or localhost, or `review --public-url`."
            )
        # A browser sends no Origin for an image or a script. A link from elsewhere may still open a page.
        is_embedded = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path not in PAGES
        own_origins = filter(None, [f"http://{host}", grant.public_origin])
        if is_embedded or request.headers.get("Origin", f"http://{host}") not in own_origins:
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


class Tokens:
    """The watching token reads. The act token, which only `review` makes, also acts."""

    def __init__(self, paths: StatePaths) -> None:
        self._paths, self._watching = paths, own_token(paths)

    def power_of(self, request: web.Request) -> Power | None:
        given = _bearer(request).encode(errors="replace")
        if hmac.compare_digest(given, self._watching.encode()):
            return Power.WATCH
        # Read each time, so that deleting its file revokes it at once.
        acting = existing_token(self._paths, Power.ACT)
        return Power.ACT if acting and hmac.compare_digest(given, acting.encode()) else None

    def require(self, request: web.Request) -> None:
        if not self.power_of(request):
            raise _unauthorized(
                "This needs the token. Open a page with `switchboard view` or `agent-supervisor review`."
            )

    def require_act(self, request: web.Request) -> None:
        power = self.power_of(request)
        if power is Power.WATCH:
            raise web.HTTPForbidden(
                text="This token only watches. To act, open the page with `agent-supervisor review`."
            )
        if not power:
            raise _unauthorized("This needs the act token. Open the page with `agent-supervisor review`.")

    def is_given(self, request: web.Request) -> bool:
        """A wrong one is refused, so that its sender finds out."""
        if "Authorization" not in request.headers:
            return False
        self.require(request)
        return True

    def for_ticket(self, request: web.Request) -> dict[str, str]:
        power = spend_ticket(self._paths, _bearer(request))
        if not power:
            raise _unauthorized(
                "This link has been used, or has expired. "
                "Run `switchboard view` or `agent-supervisor review` for another."
            )
        if power is Power.ACT:
            return {"token": own_token(self._paths, Power.ACT), "watch_token": self._watching}
        return {"token": self._watching}


def _bearer(request: web.Request) -> str:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else ""


def _unauthorized(message: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=message, headers={"WWW-Authenticate": "Bearer"})
