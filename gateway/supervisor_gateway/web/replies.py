"""Answers and errors as JSON."""

import asyncio
import logging
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from supervisor_proto.runtime import errors, limits
from supervisor_proto.runtime.text import one_line

log = logging.getLogger(__name__)


class ActFailed(errors.WrongStatus):
    """An act could not be done. `way_out` names what would most likely help."""

    def __init__(self, message: str, *, way_out: str = "", output: str = "") -> None:
        super().__init__(message)
        self.way_out, self.output = way_out, output


_STATUSES: dict[type[errors.SupervisorError], int] = {
    errors.InvalidArgument: 400,
    errors.AmbiguousId: 400,
    errors.NotFound: 404,
    errors.LimitExceeded: 429,
    **dict.fromkeys([ActFailed, errors.WrongStatus, errors.Busy, errors.IdReused], 409),
    **dict.fromkeys([errors.GitFailed, errors.BadRoot, errors.EngineNotReady, errors.ForgeRefused], 409),
}
# By the field that the kernel names as the obstacle.
_WAYS_OUT = {"commit": "reload", "branch": "rebase", "target": "rebase"}
# Whatever else the kernel refuses is no fault of the request.
_KERNEL_FAULT = 502
_KEPT_HEADERS = ("Allow", "Retry-After", "WWW-Authenticate")


def get_json(path: str, read: Callable[[web.Request], object]) -> web.RouteDef:
    """A route whose answer is made in a thread, since the kernel's client blocks."""

    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(lambda: web.json_response(read(request)))

    return web.get(path, handle, allow_head=False)


def is_final(error: BaseException) -> bool:
    """Whether an act that raised this was turned down. After any other error, it may have been done."""
    return type(error) in _STATUSES


def error_json(error: errors.SupervisorError) -> dict[str, str]:
    more = {}
    if isinstance(error, ActFailed):
        more = {"way_out": error.way_out, "output": error.output}
    elif isinstance(error, errors.WrongStatus):
        more = {"way_out": _WAYS_OUT.get(error.field, "")}
    return {"error": str(error)} | {key: value for key, value in more.items() if value}


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except errors.SupervisorError as error:
        return web.json_response(error_json(error), status=_STATUSES.get(type(error), _KERNEL_FAULT))
    except web.HTTPException as error:
        headers = {name: error.headers[name] for name in _KEPT_HEADERS if name in error.headers}
        return web.json_response({"error": _explain(error, request)}, status=error.status, headers=headers)
    except Exception:
        log.exception("%s %s failed", request.method, one_line(request.path))
        return web.json_response({"error": "The web server failed. Its log has the cause."}, status=500)


def _explain(error: web.HTTPException, request: web.Request) -> str | None:
    match error:
        case web.HTTPNotFound():
            return f"There is no route {one_line(request.path)}. See /openapi.json."
        case web.HTTPMethodNotAllowed():
            return f"{one_line(request.path)} takes only {', '.join(sorted(error.allowed_methods))}."
        case web.HTTPRequestEntityTooLarge():
            return f"The body is over the limit of {limits.HTTP_BODY_BYTES // limits.KIB} KiB."
    return error.text
