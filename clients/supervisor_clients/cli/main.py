"""`agent-supervisor`. A command's module is loaded only when it is run, which keeps every start quick."""

import importlib

import click

from supervisor_clients.cli.next_steps import on_state_file
from supervisor_clients.cli.options import has_terminal, state_option
from supervisor_proto.runtime.command_line import CONTEXT_SETTINGS, run_and_exit
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.version import __version__

# Each is `command` in the module of the same name.
SECTIONS = {
    "Run an agent": ["chat", "repl", "tui", "demo"],
    "Leave it overnight": ["run", "job", "inbox", "report"],
    "Decide": ["approval", "effect", "delegation"],
    "Read the record": ["session", "events"],
    "Watch the fleet": ["status", "wait", "advise", "tail", "agents", "ack", "reap", "serve", "view"],
    "Send back early stops": ["goal", "retry", "judge", "train", "hook"],
    "Build on it": ["gateway", "protos", "contract"],
    "Maintain": ["doctor", "kernel", "config", "install", "uninstall", "completion"],
}


class Commands(click.Group):
    sections = SECTIONS

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.sections.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SupervisorError as error:
            error.args = (on_state_file(str(error)),)
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in self.sections.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                for name, command in commands.items():
                    formatter.write_dl([(f"{name:<10}", command.get_short_help_str(80))])
                    # Not wrapped, so that it can be copied.
                    formatter.write(f"{'':<16}$ {(command.epilog or '').removeprefix('Example: ')}\n")


@click.group(cls=Commands, invoke_without_command=True, context_settings=CONTEXT_SETTINGS)
@state_option
@click.version_option(__version__, message="agent-supervisor %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Run coding agents, and know afterwards what really happened.

    With no command, on a terminal, it runs `repl`.
    """
    if context.invoked_subcommand:
        return
    if not has_terminal():
        raise click.exceptions.NoArgsIsHelpError(context)
    repl = importlib.import_module(f"{__package__}.repl").command
    with repl.make_context("repl", [], parent=context) as inner:
        repl.invoke(inner)


def main() -> None:
    run_and_exit(cli, "agent-supervisor")
