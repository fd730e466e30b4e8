"""read_file, list_files and search_files."""

import io
import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import regex

from supervisor_agents.files.allowed import AllowedPaths, ToolError, open_regular
from supervisor_agents.tools.arguments import ListFiles, ReadFile, SearchFiles
from supervisor_agents.tools.walking import walk
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import clip

# Leaves room for the note that says what was cut.
_BUDGET_BYTES = limits.TOOL_OUTPUT_BYTES - 256
_SNIFF_BYTES = 8192
_COUNTED_REPEAT = regex.compile(r"(\)\s*)?(?<!\\)\{0*([1-9][0-9]{0,9})[,}]")


def read_file(path: Path, call: ReadFile) -> str:
    """`path` is `call.path`, already resolved and checked."""
    first = max(call.offset or 1, 1)
    shown: list[str] = []
    size = number = 0
    for number, line in enumerate(_lines(path, _BUDGET_BYTES), start=1):
        if number < first:
            continue
        size += len(line.encode())
        if shown and (size > _BUDGET_BYTES or len(shown) >= (call.limit or limits.READ_LINES)):
            return "".join(shown) + f"[cut: lines {first} to {number - 1} are shown. Read on with offset={number}.]"
        if size > _BUDGET_BYTES:
            line = line.encode()[:_BUDGET_BYTES].decode(errors="ignore") + f"\n[cut: line {number} is longer.]\n"
        shown.append(line)
    if not shown and first > 1:
        raise ToolError(f"{call.path} has only {number} lines.")
    return "".join(shown) or "[empty file]"


def list_files(allowed: AllowedPaths, call: ListFiles) -> str:
    start = allowed.resolve(call.path or ".")
    if start.is_file():
        return allowed.relative(start)
    names: list[str] = []
    size = 0
    for entry in walk(allowed, start):
        name = allowed.relative(Path(entry.path)) + "/" * entry.is_dir(follow_symlinks=False)
        size += len(name.encode()) + 1
        if len(names) == limits.LISTED_PATHS or size > _BUDGET_BYTES:
            note = f"[cut: only the {len(names)} paths nearest the top are shown. List a subfolder to see more.]"
            return "\n".join([*sorted(names), note])
        names.append(name)
    return "\n".join(sorted(names)) or "[no files]"


def search_files(allowed: AllowedPaths, call: SearchFiles) -> str:
    if _written_out_chars(call.pattern) > limits.SEARCH_PATTERN_CHARS:
        raise ToolError(
            f"With its counted repeats written out, the pattern could pass {limits.SEARCH_PATTERN_CHARS:,} characters. "
            "Shorten it, or use + for a count."
        )
    try:
        pattern = regex.compile(call.pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    most = min(call.limit or limits.SEARCH_MATCHES, limits.SEARCH_MATCHES_MAX)
    found: list[str] = []
    too_large: list[str] = []
    notes: list[str] = []
    size = 0
    try:
        for match in _matches(allowed, allowed.resolve(call.path or "."), pattern, too_large):
            size += len(match.encode()) + 1
            if len(found) == most or size > _BUDGET_BYTES - 512:
                notes.append(f"[cut: only the first {len(found)} matches are shown. Narrow the pattern or the path.]")
                break
            found.append(match)
    except TimeoutError:
        notes.append(f"[cut: stopped after {limits.SEARCH_SECONDS} s. Simplify the pattern, or narrow the path.]")
    if too_large:
        notes.append(
            f"[not searched, being over {limits.TOOL_FILE_BYTES // limits.MIB} MiB: {clip(', '.join(too_large), 400)}]"
        )
    return "\n".join([*(found or ["[no matches]"]), *notes])


def _written_out_chars(pattern: str) -> int:
    """An upper bound on the pattern's length with repeats such as {1000} written out.

    Compiling does write them out, and has no timeout. To be safe, this assumes that all groups are nested.
    """
    chars, copies = len(pattern), 1
    for ends_group, least in _COUNTED_REPEAT.findall(pattern):
        if ends_group:
            copies = min(copies * int(least), limits.SEARCH_PATTERN_CHARS)
        else:
            chars += int(least)
    return chars * copies


def _matches(allowed: AllowedPaths, start: Path, pattern: regex.Pattern[str], too_large: list[str]) -> Iterator[str]:
    deadline = time.monotonic() + limits.SEARCH_SECONDS
    files = (Path(entry.path) for entry in walk(allowed, start) if entry.is_file(follow_symlinks=False))
    for path in [start] if start.is_file() else files:
        with suppress(FileNotFoundError, PermissionError, ToolError):
            if path != start and path.stat().st_size > limits.TOOL_FILE_BYTES:
                too_large.append(allowed.relative(path))
                continue
            for number, line in enumerate(_lines(path, limits.TOOL_FILE_BYTES), start=1):
                line = line.removesuffix("\n")
                if (remaining_s := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if match := pattern.search(line, timeout=remaining_s):
                    yield f"{allowed.relative(path)}:{number}:{_around(line, match.start())}"


def _around(line: str, position: int) -> str:
    if len(line) <= limits.TOOL_LINE_CHARS:
        return line
    start = max(0, position - limits.TOOL_LINE_CHARS // 4)
    return f"{line[start : start + limits.TOOL_LINE_CHARS]} [cut: part of a longer line]"


def _lines(path: Path, most_chars: int) -> Iterator[str]:
    """A line longer than `most_chars` is given as its first `most_chars` + 1, and never held whole."""
    with open_regular(path) as raw:
        if b"\0" in raw.read(_SNIFF_BYTES):
            raise ToolError(f"{path.name} holds NUL bytes, so it is binary or UTF-16, not UTF-8 text.")
        raw.seek(0)
        text = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace")
        pieces = iter(lambda: text.readline(most_chars + 1), "")
        for line in pieces:
            yield line
            if not line.endswith("\n"):
                for _ in itertools.takewhile(lambda piece: not piece.endswith("\n"), pieces):
                    pass
