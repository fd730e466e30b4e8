"""Reading a request's parameters. An error names the one at fault."""

import re

from aiohttp import web

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.paths import check_fleet_name
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import parse_duration_ms


def name(request: web.Request, key: str, *, required: bool = False) -> str:
    """Of a task, a lane or a session."""
    if value := request.query.get(key, ""):
        check_fleet_name(value, key)
    elif required:
        raise InvalidArgument(f"`{key}` is missing. Add ?{key}=NAME.", field=key)
    return value


def lanes(request: web.Request) -> list[str]:
    names = [each for value in request.query.getall("lanes", []) for each in value.split(",") if each]
    for each in names:
        check_fleet_name(each, "lane")
    return names


def number(request: web.Request, key: str, *, least: int = 0, most: int = 2**62) -> int | None:
    if not (text := request.query.get(key)):
        return None
    if not re.fullmatch(r"[0-9]{1,19}", text) or not least <= int(text) <= most:
        raise InvalidArgument(f"`{key}` must be a whole number from {least} to {most}, not {one_line(text)!r}.")
    return int(text)


def timeout_ms(request: web.Request, default_ms: int) -> int:
    """One that is too long is shortened, since its sender will ask again anyway."""
    if not (text := request.query.get("timeout")):
        return default_ms
    try:
        return min(parse_duration_ms(one_line(text)), limits.HTTP_WAIT_MS_MAX)
    except InvalidArgument as error:
        raise InvalidArgument(f"`timeout`: {error}", field="timeout") from None
