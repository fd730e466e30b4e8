"""Keeping an agent's login in step between the user's file and the sandbox's copy.

A refresh token is good once, so a refresh that stays in the sandbox logs the user out. Showing the user's own file does
not work: an agent that saves it by renaming cannot replace a mounted file, and a rename outside cuts the mount loose.
It would also let the agent write anything there, and some agents run commands that their login file names.

So the sandbox gets a copy, and the two are compared several times a second. The user's file takes new tokens from the
copy and nothing else. The copy takes the user's whole, when another job or the user has refreshed it.
"""

import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor_agents.files.allowed import ToolError, open_regular
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.files import replace_file

COMPARE_EVERY_S = 0.1
_CHANGES_ON_A_REFRESH = re.compile(r"token|refresh|access|expir", re.IGNORECASE)


def lend(record: Path, copies: dict[Path, Path]) -> None:
    """`copies` has the copy's path by the user's. They are recorded, to be taken back even after a crash."""
    replace_file(record, json.dumps({str(users): str(copy) for users, copy in copies.items()}))
    compare(copies)


def take_back(record: Path) -> None:
    if record.exists():
        copies = {Path(users): Path(copy) for users, copy in json.loads(record.read_text()).items()}
        compare(copies)
        for copy in copies.values():
            with suppress(OSError):
                copy.unlink()


def compare(copies: dict[Path, Path]) -> None:
    for users, copy in copies.items():
        # A file that is missing, half written or no JSON is left until the next time.
        with suppress(OSError, ValueError, RecursionError, ToolError):
            _compare(users.resolve(), copy.parent.resolve() / copy.name)


def _compare(users: Path, copy: Path) -> None:
    """The newer file wins, and gives the other its time."""
    users_ns = users.stat().st_mtime_ns
    copys_ns = copy.lstat().st_mtime_ns if os.path.lexists(copy) else 0
    if users_ns > copys_ns:
        _write(copy, _read(users), users_ns)
    elif copys_ns > users_ns:
        login = _read(users)
        refreshed = _with_new_tokens(login, _read(copy))
        if refreshed != login:
            _write(users, refreshed, copys_ns)


def _with_new_tokens(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old
    merged = {key: _with_new_tokens(value, new.get(key)) for key, value in old.items()}
    for key, value in new.items():
        is_plain = isinstance(value, str | int | float) and not isinstance(old.get(key), dict | list)
        if is_plain and value and _CHANGES_ON_A_REFRESH.search(key) and (key in old or "refresh" in key):
            merged[key] = value
    return merged


def _read(path: Path) -> Any:
    with open_regular(path) as file:
        return json.loads(file.read(limits.MIB))


def _write(path: Path, login: Any, time_ns: int) -> None:
    """Only its owner may read it. Unlike `replace_file`, this follows no link that the agent has left there."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with open(descriptor, "w") as file:
        json.dump(login, file, indent=2)
        file.flush()
        os.utime(descriptor, ns=(time_ns, time_ns))
    os.replace(draft, path)
