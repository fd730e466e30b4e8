"""agent-supervisor gateway"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import click
from google.protobuf.json_format import MessageToDict

from supervisor_clients.settings.engine_flags import EngineChoice, engine_flags
from supervisor_clients.settings.options import chosen_state, state_option


@engine_flags(default_authority="ask")
@click.command("gateway", epilog="Example: agent-supervisor gateway --agent codex --root .")
@state_option
def command(choice: EngineChoice) -> None:
    """Serve JSON-RPC on stdin and stdout, for a front end of your own.

    One JSON-RPC 2.0 object to a line. It ends when its input does, and interrupts any turn that it is running.
    """
    with bridge_command(choice) as (argv, _):
        os.execv(argv[0], argv)


@contextmanager
def bridge_command(choice: EngineChoice) -> Iterator[tuple[list[str], int]]:
    """The bridge's command line, and a descriptor that it must inherit. Settings are too long and private for argv."""
    messages = {"settings": choice.settings, "defaults": choice.defaults, "options": choice.options}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        json.dump({"state": chosen_state(), **{key: MessageToDict(value) for key, value in messages.items()}}, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        yield [sys.executable, "-P", "-m", "supervisor_gateway.stdio", str(file.fileno())], file.fileno()
