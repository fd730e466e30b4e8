"""Options and argument types that many commands share."""

import codecs
import os
import re
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded
from supervisor_proto.runtime.terminal.command_line import chosen_path, json_option, path_option, say
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import parse_duration_ms

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from supervisor_proto.runtime.client import Client

F = TypeVar("F", bound=Callable[..., Any])


class SuggestingGroup(click.Group):
    """A program's top command, which knows what Tab should offer for any of its arguments."""

    def suggest(self, context: click.Context, parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
        raise NotImplementedError


class _Text(click.ParamType[str]):
    """An argument that can be sent, whatever bytes the shell gave."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return storable(str(value))

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        group = ctx.find_root().command
        return group.suggest(ctx, param, incomplete) if isinstance(group, SuggestingGroup) else []


class _Duration(click.ParamType[int]):
    """In milliseconds."""

    name = "duration"

    def __init__(self, *, may_be_zero: bool) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            duration_ms = parse_duration_ms(str(value))
        except InvalidArgument as error:
            self.fail(str(error), param, ctx)
        if not duration_ms and not self._may_be_zero:
            self.fail("It must be longer than zero.", param, ctx)
        return duration_ms


class _Dollars(click.ParamType[float]):
    name = "dollars"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not re.fullmatch(r"\$?(\d{1,6}(\.\d*)?|\.\d+|\d(\.\d+)?e-\d+)", text := str(value).strip()):
            self.fail(f"{text[:40]!r} is not an amount of US dollars. Write it like 2.50.", param, ctx)
        return float(text.removeprefix("$"))


DOLLARS = _Dollars()
TEXT = _Text()
# Separated by commas. A TOML file may give them as a list.
NAMES = _Text()
DURATION = _Duration(may_be_zero=True)
POSITIVE_DURATION = _Duration(may_be_zero=False)


state_option = path_option(
    "--state", "The state file. Default: $AGENT_SUPERVISOR_STATE, else ~/.agent-supervisor/state.db."
)


def result_options(function: F) -> F:
    """For every command that prints a result. --state is accepted here as well as before the command's name."""
    return json_option(state_option(function))


def chosen_state() -> str | None:
    return chosen_path("state")


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def take_terminal() -> None:
    if not has_terminal():
        raise click.UsageError("This needs a terminal. From a script, use `chat` or `gateway`.")
    import asyncio

    def leave(number: int, _: object) -> None:
        """Unwinding puts the terminal back. Begun inside a task or a redraw, it would be taken for a fault."""
        try:
            asyncio.get_running_loop().call_soon_threadsafe(sys.exit, 128 + number)
        except RuntimeError:
            sys.exit(128 + number)

    signal.signal(signal.SIGTERM, leave)


def connect() -> "Client":
    """A client that is closed when the command ends."""
    from supervisor_proto.runtime.client import Client

    return click.get_current_context().with_resource(Client(chosen_state()))


def task_option(*, required: bool = True) -> Callable[[F], F]:
    more: dict[str, Any] = {"required": True} if required else {"default": ""}
    return click.option("--task", type=TEXT, metavar="T", help="The task, or a session's name.", **more)


lane_option = click.option("--lane", type=TEXT, required=True, metavar="L", help="The lane.")
quiet_after_option = click.option(
    "--quiet-after", type=POSITIVE_DURATION, metavar="D", help="Call a lane QUIET after this silence. Default: 5m."
)


def read_prompt() -> str:
    """For an argument of "-"."""
    data = sys.stdin.buffer.read(limits.PROMPT_BYTES + 1) if sys.stdin else b""
    if len(data) > limits.PROMPT_BYTES:
        raise LimitExceeded(f"The prompt is over the limit of {limits.PROMPT_BYTES // limits.MIB} MiB.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidArgument("Standard input is UTF-16, not UTF-8. Save it as UTF-8, or pipe it through iconv.")
    text = data.decode("utf-8-sig", errors="replace")
    # A piped diff or log may hold a stray byte, and is still worth sending.
    if not data.endswith(text.encode()):
        say("warning: Some of standard input is not UTF-8, and was replaced.", err=True, fg="yellow")
    return text


# For the web server, whose acts must be done once however often they are sent.
request_id_option = click.option("--request-id", type=TEXT, hidden=True)
