"""The token that shows prompts, arguments and diffs over HTTP, and the tickets that carry it to a browser.

A link is opened through a command line, which other users can read. So it holds a ticket that works once.
"""

import fcntl
import hashlib
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.paths import StatePaths


def own_token(paths: StatePaths) -> str:
    """Made on first use and then kept, so that an open page rides out a restart."""
    paths.create_folder()
    with open(os.open(paths.folder / "web-token", os.O_RDWR | os.O_CREAT, 0o600), "r+", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (token := file.read().strip()):
            file.write(token := secrets.token_urlsafe(32))
    return token


def issue_ticket(paths: StatePaths) -> str:
    paths.create_folder()
    for stub in paths.folder.glob("ticket-*"):
        with suppress(FileNotFoundError):
            if not _is_fresh(stub):
                stub.unlink()
    ticket = secrets.token_urlsafe(24)
    _stub(paths, ticket).touch()
    return ticket


def spend_ticket(paths: StatePaths, ticket: str) -> bool:
    stub = _stub(paths, ticket)
    try:
        is_fresh = _is_fresh(stub)
        stub.unlink()
    except FileNotFoundError:
        return False
    return is_fresh


def _stub(paths: StatePaths, ticket: str) -> Path:
    return paths.folder / f"ticket-{hashlib.sha256(ticket.encode(errors='replace')).hexdigest()}"


def _is_fresh(stub: Path) -> bool:
    return time.time() - stub.stat().st_mtime < limits.VIEW_TICKET_MS / 1000
