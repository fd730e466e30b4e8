"""The words that people and JSON use for enum values and durations."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line

_PATHS_NAMED = 3
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000}


class _Enum(Protocol):
    @property
    def DESCRIPTOR(self) -> Any: ...


@cache
def enum_word(descriptor: Any, number: int) -> str:
    """`outcome_unknown` for ATTEMPT_STATUS_OUTCOME_UNKNOWN. Empty for the unspecified value."""
    if number == 0 or number not in descriptor.values_by_number:
        return ""
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    name: str = descriptor.values_by_number[number].name.removeprefix(prefix)
    if descriptor.name == "LaneState":
        return name
    return name.lower().replace("_", "-") if descriptor.name == "Authority" else name.lower()


def word(enum: _Enum, number: int) -> str:
    return enum_word(enum.DESCRIPTOR, number)


def numbers_by_word(enum: _Enum) -> dict[str, Any]:
    return {word(enum, value.number): value.number for value in enum.DESCRIPTOR.values if value.number}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(items: Sequence[str]) -> str:
    """As a sentence would: a, b and c."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def some(paths: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(paths) - _PATHS_NAMED:,} more" if len(paths) > _PATHS_NAMED else ""
    return ", ".join(map(one_line, paths[:_PATHS_NAMED])) + more


def parse_duration_ms(text: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)\s*([smhd]?)", text.strip().lower())
    if not match:
        raise InvalidArgument(f"{text!r} is not a duration. Write it like 90, 90s, 15m, 2h or 14d.")
    duration_ms = round(float(match[1]) * _UNIT_MS[match[2] or "s"])
    if duration_ms > limits.DURATION_MS_MAX:
        raise InvalidArgument(f"{text!r} is longer than {format_duration(limits.DURATION_MS_MAX)}, the most allowed.")
    return duration_ms


def duration_variable(name: str) -> int | None:
    try:
        return parse_duration_ms(os.environ[name]) if os.environ.get(name) else None
    except InvalidArgument as error:
        raise InvalidArgument(f"{name}: {error}") from None


def spoken(status: str) -> str:
    """A status as it is said in a sentence: "needs_you" as "needs you"."""
    return status.replace("_", " ").lower()


def format_age(age_ms: int) -> str:
    """Rounded down to its two largest units: 45s, 3m 20s, 2h 5m."""
    parts = []
    for unit, size in _UNIT_MS.items():
        count, age_ms = divmod(max(age_ms, 0), size)
        parts.append(f"{count}{unit}" if count else "")
    first = next((index for index, part in enumerate(parts) if part), 0)
    return " ".join(filter(None, parts[first : first + 2])) or "0s"


def format_size(size_bytes: int) -> str:
    return f"{size_bytes / 2**30:.1f} GiB" if size_bytes >= 2**30 else f"{size_bytes / 2**20:.0f} MiB"


def format_duration(duration_ms: int) -> str:
    unit = next((unit for unit, size in _UNIT_MS.items() if duration_ms and duration_ms % size == 0), "s")
    return f"{duration_ms / _UNIT_MS[unit]:g}{unit}"
