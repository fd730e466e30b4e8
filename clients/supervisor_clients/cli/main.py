"""`agent-supervisor`. A command's module is loaded only when it is run, which keeps every start quick."""

import importlib
from typing import TYPE_CHECKING, ClassVar

import click

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.settings.options import SuggestingGroup, has_terminal, state_option
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.terminal.command_line import CONTEXT_SETTINGS, run_and_exit
from supervisor_proto.runtime.version import __version__

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# By the section of the help page: the folder in `commands/`, and the modules there. Each has a `command`.
SECTIONS = {
    "Run an agent": ("turns", ["chat", "repl", "tui", "demo"]),
    "Leave it overnight": ("jobs", ["init", "run", "review", "job", "inbox", "report", "cluster"]),
    "Decide, and read the record": ("record", ["approval", "effect", "delegation", "session", "events"]),
    "Watch the fleet": ("fleet", ["status", "wait", "advise", "tail", "agents", "ack", "reap", "serve", "view"]),
    "Send back early stops": ("stops", ["goal", "retry", "judge", "train", "hook"]),
    "Build on it": ("building", ["gateway", "protos", "contract"]),
    "Maintain": ("upkeep", ["doctor", "backup", "restore", "kernel", "config", "install", "uninstall", "completion"]),
}
_FOLDERS = {name: folder for folder, names in SECTIONS.values() for name in names}


def _load(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"supervisor_clients.commands.{_FOLDERS[name]}.{name}").command
    return command


class Commands(SuggestingGroup):
    sections: ClassVar = {title: names for title, (_, names) in SECTIONS.items()}

    def suggest(self, context: click.Context, parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
        from supervisor_clients.settings.suggestions import suggest

        return suggest(context, parameter, typed)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.sections.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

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
    repl = _load("repl")
    with repl.make_context("repl", [], parent=context) as inner:
        repl.invoke(inner)


def main() -> None:
    run_and_exit(cli, "agent-supervisor")
