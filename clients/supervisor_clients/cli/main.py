"""`agent-supervisor`. A command's module is loaded only when it is run, which keeps every start quick."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from supervisor_clients.cli import exit_codes
from supervisor_clients.cli.options import has_terminal, state_option
from supervisor_clients.cli.output import complain
from supervisor_proto.runtime.errors import SupervisorError, from_os_error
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


CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


class Commands(click.Group):
    sections = SECTIONS

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.sections.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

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


def run(group: click.Command, name: str, args: Sequence[str] | None = None) -> int:
    """Run a command line to its exit code, with any error as a line or two on stderr."""
    try:
        code = group.main(args, name, standalone_mode=False)
        _flush()
    except SupervisorError as error:
        complain(str(error))
        return exit_codes.for_error(error)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return exit_codes.REFUSED
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        complain(error.format_message() + (f"\nSee `{context.command_path} --help`." if context else ""))
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return exit_codes.INTERRUPTED
    except OSError as error:
        with suppress(OSError):
            _flush()
        if not isinstance(error, BrokenPipeError):
            complain(str(from_os_error(error)))
        return exit_codes.for_error(from_os_error(error))
    return code or exit_codes.SUCCESS


def _flush() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Or Python would try again as it exits, and print the failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def run_and_exit(group: click.Command, name: str) -> None:
    # Most commands only import and leave. Collecting garbage on the way in and out would add a fifth to their time.
    gc.set_threshold(50_000)
    code = run(group, name)
    gc.freeze()
    sys.exit(code)


def main() -> None:
    run_and_exit(cli, "agent-supervisor")
