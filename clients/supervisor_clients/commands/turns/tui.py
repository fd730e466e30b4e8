"""agent-supervisor tui"""

import click

from supervisor_clients.commands.building.gateway import bridge_command
from supervisor_clients.settings.engine_flags import EngineChoice, engine_flags
from supervisor_clients.settings.options import state_option, take_terminal


@engine_flags(default_authority="ask")
@click.command("tui", epilog="Example: agent-supervisor tui --agent codex")
@state_option
def command(choice: EngineChoice) -> None:
    """Pick a session and work in it, full screen.

    n starts a session, Enter resumes or sends, Esc interrupts, and F2 goes back to the list. j lists jobs.
    """
    take_terminal()
    import asyncio

    from supervisor_clients.tui.screen import run_tui

    with bridge_command(choice) as (argv, settings_fd):
        asyncio.run(run_tui(argv, settings_fd))
