"""`switchboard`: the fleet's verbs, which `agent-supervisor` has too."""

from typing import ClassVar

import click

from supervisor_clients.cli.main import Commands
from supervisor_clients.settings.options import state_option
from supervisor_proto.runtime.terminal.command_line import CONTEXT_SETTINGS, run_and_exit
from supervisor_proto.runtime.version import __version__


class _FleetCommands(Commands):
    sections: ClassVar = {"Commands": [*Commands.sections["Watch the fleet"], "events"]}


@click.group(cls=_FleetCommands, context_settings=CONTEXT_SETTINGS)
@state_option
@click.version_option(__version__, message="switchboard %(version)s")
def cli() -> None:
    """Every running agent on one board. Start a lane with `agent-dispatch`."""


def main() -> None:
    run_and_exit(cli, "switchboard")
