"""Reading JSON from another program, which may hold anything.

A frame is one JSON object, such as a line of an agent's output. The functions named `*_at` follow a path of keys. Where
the path is missing or its value has another type, they give an empty value of their own type, and never raise.
"""

import json
import re
from typing import Any

from supervisor_proto.runtime.text import storable

Frame = dict[str, Any]

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


def parse_frame(line: bytes) -> Frame | None:
    """None if the line is no JSON object. Every string in the result can be stored."""
    try:
        frame = json.loads(line.decode("utf-8-sig", errors="replace"))
        if _SURROGATE_ESCAPE.search(line):
            frame = _storable(frame)
    except (ValueError, RecursionError):
        return None
    return frame if isinstance(frame, dict) else None


def dig(value: Any, *keys: str) -> Any:
    """The value at a path of keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def count_at(value: Any, *keys: str) -> int:
    found = dig(value, *keys)
    return int(found) if isinstance(found, int | float) and 0 <= found < 2**53 else 0


def microusd_at(value: Any, *keys: str) -> int:
    """An amount in dollars, as millionths of a dollar."""
    found = dig(value, *keys)
    return round(found * 1e6) if isinstance(found, int | float) and 0 < found < 1e6 else 0


def table_at(value: Any, *keys: str) -> Frame:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return list(found) if isinstance(found, list) else []


def frames_at(value: Any, *keys: str) -> list[Frame]:
    return [item for item in list_at(value, *keys) if isinstance(item, dict)]


def merged(under: Frame, over: Frame) -> Frame:
    """Objects are merged key by key, at any depth. Any other value of `over` replaces that of `under`."""
    result = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            result[key] = merged(under[key], over[key])
    return result


def to_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return storable(value) if isinstance(value, str) else value
