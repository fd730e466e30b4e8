"""The files that ship with the server. Each has a route of its own, so no request ever becomes a path."""

import hashlib
from pathlib import Path

from aiohttp import web

PAGES = {"/": "index.html", "/review": "review.html"}

_PACKAGE = Path(__file__).parent
# Not left to `mimetypes`, which the machine's own tables can override.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".webmanifest": "application/manifest+json",
}


def routes() -> list[web.RouteDef]:
    static = _PACKAGE / "static"
    files = {f"/{file.relative_to(static)}": file for file in static.rglob("*") if file.suffix in _TYPES}
    files |= {path: static / name for path, name in PAGES.items()} | {"/openapi.json": _PACKAGE / "openapi.json"}
    return [_route(path, file) for path, file in files.items()]


def build() -> str:
    """Differs between any two builds of the server or its page."""
    files = sorted(file for file in _PACKAGE.rglob("*") if file.suffix in {".py", *_TYPES})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _route(path: str, file: Path) -> web.RouteDef:
    # Read now, so that an upgrade cannot put a new page in front of an old server.
    body = file.read_bytes()

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=_TYPES[file.suffix], charset="utf-8")

    return web.get(path, handle)
