"""The runtimes' /supervisor commands. Their words arrive as JSON and never pass through a shell."""

import io
import os
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click

from supervisor_clients.commands.stops.watched_session import SESSION_VARIABLES
from supervisor_clients.settings.options import chosen_state
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.terminal.command_line import run

# Through others, an agent's tool call would run a command, upload data or reach another session, with nobody asked.
_OPEN_TO_AGENTS = ("--since", "--dry-run", "--scope", "--json")


def answer(runtime: str, session: str, given: dict[str, Any]) -> dict[str, Any]:
    """Run the command, and give its output in the form that the runtime passes to its model."""
    for variable in SESSION_VARIABLES.values():
        os.environ.pop(variable, None)
    os.environ[SESSION_VARIABLES[runtime]] = session
    name = str(given.get("command_name")).removeprefix("supervisor").lstrip(":")
    state = ["--state", path] if (path := chosen_state()) else []
    output = io.StringIO()
    try:
        words = _command_line(name, str(given.get("command_args") or "").strip(), by_agent=bool(given.get("by_agent")))
        with redirect_stdout(output), redirect_stderr(output):
            run(click.get_current_context().find_root().command, "agent-supervisor", [*state, *words])
    except (ValueError, InvalidArgument) as error:
        output.write(f"error: {error}")
    said = f"The supervisor's output:\n{output.getvalue()}"
    return {"hookSpecificOutput": {"hookEventName": given["hook_event_name"], "additionalContext": said}}


def _command_line(name: str, text: str, *, by_agent: bool) -> list[str]:
    if name in ("", "status"):
        return ["judge", text.lower() if text.lower() in ("on", "off", "shadow", "log", "wrong") else "status"]
    if name not in ("goal", "retry", "train"):
        raise InvalidArgument(f"There is no supervisor command {name!r}.")
    if name == "goal" and not text.startswith("--"):
        return ["goal", "--", text]
    words = shlex.split(text)
    if by_agent and any(word.startswith("-") and word.partition("=")[0] not in _OPEN_TO_AGENTS for word in words):
        raise InvalidArgument(f"That option is for the user to type, in /supervisor:{name}.")
    return [name, *words]
