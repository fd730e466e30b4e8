"""What all our programs do alike: print, take --state and --json, and turn an error into a line and an exit code."""

import atexit
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click

from supervisor_proto.runtime.errors import SupervisorError, from_os_error
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.text import visible

F = TypeVar("F", bound=Callable[..., Any])

CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 110}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def path_option(flag: str, help: str) -> Callable[[F], F]:
    """It may be put on a group and on its commands alike. `chosen_path` has its value."""

    def remember(context: click.Context, option: click.Parameter, path: str | None) -> None:
        if path == "":
            # Most likely a shell variable that is not set. Falling back would act on the user's real record.
            raise click.BadParameter("The path is empty.")
        if path:
            context.meta[str(option.name)] = path

    return click.option(flag, type=click.Path(), metavar="PATH", expose_value=False, callback=remember, help=help)


def chosen_path(name: str) -> str | None:
    path: str | None = click.get_current_context().meta.get(name)
    return path


def say(text: str = "", *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Text passes through `visible`, so nothing that an agent wrote can act on the terminal."""
    shown = visible(text.replace("\r\n", "\n"))
    if any(style.values()) and not os.environ.get("NO_COLOR"):
        shown = click.style(shown, **style)
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(shown.encode(encoding, errors="replace").decode(encoding), err=err, nl=nl)


def complain(message: str) -> None:
    say(f"error: {message}", err=True, fg="red")


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line or not os.isatty(1) else 2))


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
        # Click puts each choice of a missing option on a line of its own.
        message = error.format_message().replace("\n\t", " ")
        complain(message + (f"\nSee `{context.command_path} --help`." if context else ""))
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
    """Most commands only import and leave, and taking the interpreter apart would add a tenth to their time."""
    code: int | None = None

    def leave_at_once() -> None:
        if code is not None:
            with suppress(OSError):
                _flush()
            os._exit(code)

    # Python calls this once it has waited for threads, and after the exit handlers that the command adds.
    atexit.register(leave_at_once)
    code = run(group, name)
    sys.exit(code)
