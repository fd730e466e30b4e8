"""Reading JSON from another program, which may hold anything."""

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
    """Of an amount in dollars."""
    found = dig(value, *keys)
    return round(found * 1e6) if isinstance(found, int | float) and 0 < found < 1e6 else 0


def table_at(value: Any, *keys: str) -> Frame:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return list(found) if isinstance(found, list) else []


def frames_at(value: Any, *keys: str) -> list[Frame]:
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def to_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return storable(value) if isinstance(value, str) else value
