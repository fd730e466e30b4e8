"""Reading files that another program is writing. One that is missing, huge or half-written is never an error."""

import functools
import os
import stat
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from supervisor_agents.frames import Frame, parse_frame
from supervisor_proto.runtime import limits

_BLOCK_BYTES = 256 * limits.KIB


class Stamp(NamedTuple):
    """A file's size, time and inode. Comparing two stamps tells whether the file has changed."""

    size: int
    modified_ns: int
    inode: int

    @property
    def modified_ms(self) -> int:
        return max(0, self.modified_ns) // 1_000_000


def stamp_of(path: str | bytes) -> Stamp | None:
    """None unless it is a regular file. Anything else could block whoever opens it."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(found.st_size, found.st_mtime_ns, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def paths_in(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder))]
    except (OSError, ValueError):
        return []


def is_file_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name


def read_small(path: str) -> Any:
    """The value in a small JSON or TOML file, or None. It is parsed again only once it has changed."""
    stamp = stamp_of(path)
    return _parsed(path, stamp) if stamp and stamp.size <= limits.AGENT_FILE_BYTES else None


@functools.lru_cache(maxsize=2048)
def _parsed(path: str, _: Stamp) -> Any:
    """The stamp is there only as a part of the cache's key."""
    with suppress(OSError, ValueError, RecursionError), open(path, encoding="utf-8-sig") as file:
        if path.endswith(".toml"):
            return tomllib.loads(file.read())
        # The wrapping lets the value be a list.
        return (parse_frame(b'{"value":%s}' % file.read().encode()) or {}).get("value")
    return None


def records(path: str) -> Iterator[Frame]:
    """Every object in a JSON Lines file."""
    if stamp_of(path):
        with suppress(OSError), open(path, "rb") as file:
            yield from filter(None, map(parse_frame, _lines(file)))


def blocks_from_the_end(path: str) -> Iterator[bytes]:
    """A file in pieces of whole lines, the last piece first. Raises OSError."""
    with open(path, "rb") as file:
        end, partial = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(0, end - _BLOCK_BYTES))
            block = file.read(end - start) + partial
            partial, _, whole = block.partition(b"\n") if start else (b"", b"", block)
            if len(partial) > limits.TRANSCRIPT_LINE_BYTES:
                partial = b""
            end = start
            yield whole


class Tail:
    """Reads a growing file of lines, each time from where it left off."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._inode = 0
        self._offset = 0
        self.at_end = False

    def continues(self, stamp: Stamp) -> bool:
        """Whether it is still the same file. If it was truncated or replaced, reading starts again at its start."""
        if stamp.inode == self._inode and stamp.size >= self._offset:
            return True
        self._inode, self._offset = stamp.inode, 0
        return False

    def keeps_up(self, stamp: Stamp) -> bool:
        """As `continues`, but a reader that has fallen far behind also gets False, and skips to near the end."""
        continues, earliest = self.continues(stamp), stamp.size - limits.TRANSCRIPT_END_BYTES
        if self._offset >= earliest:
            return continues
        self._offset = earliest
        return False

    def lines(self) -> Iterator[bytes]:
        """The new lines, up to a limit. A last line with no line break is given now, and again once it has grown."""
        self.at_end = False
        stop = self._offset + limits.TRANSCRIPT_STEP_BYTES
        with suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in _lines(file):
                if line.endswith(b"\n") or len(line) == limits.TRANSCRIPT_LINE_BYTES:
                    self._offset += len(line)
                yield line
                if self._offset >= stop:
                    return
            self.at_end = True


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """A line that is too long comes in pieces, none of which is JSON."""
    while line := file.readline(limits.TRANSCRIPT_LINE_BYTES):
        yield line
        if not line.endswith(b"\n") and len(line) < limits.TRANSCRIPT_LINE_BYTES:
            return
