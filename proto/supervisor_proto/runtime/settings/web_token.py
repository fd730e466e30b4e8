"""The tokens that let an HTTP client read prompts and diffs, or act, and the tickets that carry one to a browser.

A link is opened through a command line, which other users can read. So it holds a ticket that works once.
"""

import enum
import fcntl
import hashlib
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.paths import StatePaths


class Power(enum.Enum):
    """Each has a token of its own, in the file of this name."""

    WATCH = "web-token"
    ACT = "web-act-token"


def existing_token(paths: StatePaths, power: Power) -> str:
    """Empty if there is none."""
    try:
        return (paths.folder / power.value).read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""


def own_token(paths: StatePaths, power: Power = Power.WATCH) -> str:
    """Made on first use and then kept, so that an open page rides out a restart."""
    paths.create_folder()
    with open(os.open(paths.folder / power.value, os.O_RDWR | os.O_CREAT, 0o600), "r+", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (token := file.read().strip()):
            file.write(token := secrets.token_urlsafe(32))
    return token


def issue_ticket(paths: StatePaths, power: Power = Power.WATCH) -> str:
    paths.create_folder()
    for stub in paths.folder.glob("ticket-*"):
        with suppress(FileNotFoundError):
            if not _is_fresh(stub):
                stub.unlink()
    ticket = secrets.token_urlsafe(24)
    _stub(paths, ticket, power).touch()
    return ticket


def spend_ticket(paths: StatePaths, ticket: str) -> Power | None:
    """What it was issued for. None if it is unknown, used or old."""
    for power in Power:
        stub = _stub(paths, ticket, power)
        with suppress(FileNotFoundError):
            is_fresh = _is_fresh(stub)
            stub.unlink()
            return power if is_fresh else None
    return None


def _stub(paths: StatePaths, ticket: str, power: Power) -> Path:
    digest = hashlib.sha256(ticket.encode(errors="replace")).hexdigest()
    return paths.folder / (f"ticket-act-{digest}" if power is Power.ACT else f"ticket-{digest}")


def _is_fresh(stub: Path) -> bool:
    return time.time() - stub.stat().st_mtime < limits.VIEW_TICKET_MS / 1000
