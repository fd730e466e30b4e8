"""agent-supervisor uninstall"""

import click

from supervisor_clients.commands.upkeep.install import TARGETS, apply, target_options


@click.command("uninstall", epilog="Example: agent-supervisor uninstall codex")
@target_options
def command(target: str, scope: str, as_json: bool) -> None:
    """Take out what `install` put in."""
    apply(TARGETS[target].uninstall, scope, as_json)
