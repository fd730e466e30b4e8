"""The files that a wait watches, and how they stood when the last wait returned."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from supervisor_proto.runtime.system.files import replace_file


class WatchedFiles:
    def __init__(self, paths: Iterable[str], memory: Path | None) -> None:
        self._memory = memory
        self._latest = {path: _signature(path) for path in map(os.path.abspath, paths)}
        remembered = self._remembered() if self else {}
        self._before = {path: remembered.get(path, now) for path, now in self._latest.items()}
        self._changed = ""

    def __bool__(self) -> bool:
        return bool(self._latest)

    def changed(self) -> str:
        """The first file that was seen to differ, if any."""
        self._latest = {path: _signature(path) for path in self._latest}
        differing = (path for path, now in self._latest.items() if now != self._before[path])
        self._changed = self._changed or next(differing, "")
        return self._changed

    def remember(self) -> None:
        if self and self._memory:
            with suppress(OSError):
                replace_file(self._memory, json.dumps(self._remembered() | self._latest))

    def _remembered(self) -> dict[str, str]:
        with suppress(OSError, ValueError, TypeError):
            if self._memory:
                return dict(json.loads(self._memory.read_bytes()))
        return {}


def _signature(path: str) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return "missing"
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
