"""agent-supervisor repl"""

import os

import click

from supervisor_clients.settings.engine_flags import EngineChoice, engine_flags
from supervisor_clients.settings.options import TEXT, connect, state_option, take_terminal
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.rpc import tracing


@engine_flags(default_authority="ask")
@click.command("repl", epilog="Example: agent-supervisor repl --agent claude --session fix")
@click.option("--session", type=TEXT, metavar="NAME", help="Create or resume this session. Default: a new one.")
@click.option("--continue", "-c", "latest", is_flag=True, help="Resume the latest session of this folder.")
@state_option
def command(session: str | None, latest: bool, choice: EngineChoice) -> None:
    """Work with an agent, turn by turn.

    The authority is ask unless you say otherwise. Inside, /help lists the commands and keys.
    """
    if session and latest:
        raise click.UsageError("Give --session or --continue, not both.")
    take_terminal()
    from supervisor_clients.repl.app import Repl

    client = connect()
    if latest:
        root = os.path.realpath(choice.defaults.root or os.curdir)
        if not (session := next((each.name for each in client.list_sessions() if each.manifest.root == root), None)):
            raise NotFound(f"There is no session in {root} to continue. Leave out --continue.")
    tracing.start("client")
    Repl(client, choice, session).run()
