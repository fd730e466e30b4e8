"""What a front end can offer as a person types."""

import os
from contextlib import suppress

from supervisor_gateway.stdio.params import Params
from supervisor_gateway.stdio.wire import Json
from supervisor_proto.runtime import limits

# The bridge runs no slash command. Each names the method that the front end calls for it.
_COMMANDS = [
    ("/new", "session.create", "Start a new session"),
    ("/resume", "session.resume", "Go on with a session"),
    ("/sessions", "session.list", "List sessions"),
    ("/usage", "session.usage", "Show the tokens used"),
    ("/compact", "session.compact", "Have the model summarise the conversation, to make room"),
    ("/interrupt", "session.interrupt", "Stop the running turn"),
    ("/children", "delegation.list", "List delegated tasks"),
    ("/close", "session.close", "Leave this session"),
]


def catalog(_: Params) -> Json:
    return {"commands": [{"name": name, "method": method, "description": about} for name, method, about in _COMMANDS]}


def slash_commands(params: Params) -> Json:
    typed = params.text("text")
    return {"items": [{"text": name, "meta": about} for name, _, about in _COMMANDS if name.startswith(typed)]}


def paths(root: str, typed: str) -> Json:
    """Folders end in a slash. Hidden files are offered once a dot is typed."""
    folder, start = os.path.split(typed)
    found: list[str] = []
    with suppress(OSError, ValueError), os.scandir(os.path.join(root, os.path.expanduser(folder))) as entries:
        found = sorted(
            os.path.join(folder, entry.name) + "/" * os.path.isdir(entry)
            for entry in entries
            if entry.name.startswith(start) and entry.name.isprintable() and (start or entry.name[0] != ".")
        )
    items = [
        {"text": path, "meta": "folder" if path[-1] == "/" else "file"} for path in found[: limits.PATH_COMPLETIONS]
    ]
    return {"items": items, "truncated": len(found) > len(items)}
