"""The options that commands share, and the types of their values."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import click

from paper_trader.client import Trader
from supervisor_proto.runtime import tracing
from supervisor_proto.runtime.text import storable

F = TypeVar("F", bound=Callable[..., Any])


def _keep_path(context: click.Context, option: click.Parameter, path: str | None) -> None:
    if path == "":
        # Most likely a shell variable that is not set. Falling back would act on some other file.
        raise click.BadParameter("The path is empty.")
    if path:
        context.meta[str(option.name)] = os.path.abspath(os.path.expanduser(path))


def _path_option(flag: str, help: str) -> Callable[[F], F]:
    """Accepted before the command's name or after it."""
    return click.option(flag, metavar="PATH", expose_value=False, callback=_keep_path, help=help)


def state_option(function: F) -> F:
    help = "The trader's state file. Default: $PAPER_TRADER_STATE, else ~/.agent-supervisor/paper-trader.db."
    return _path_option("--state", help)(function)


def kernel_option(function: F) -> F:
    help = "A kernel's state file. `propose`, `show` and `tui` check the source attempt against it."
    return _path_option("--kernel-state", help)(function)


def result_options(function: F) -> F:
    return state_option(click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(function))


def order_argument(function: F) -> F:
    return click.argument("order_id", metavar="ID", type=storable)(function)


def chosen_path(name: str) -> str:
    return str(click.get_current_context().meta.get(name, ""))


def kernel_state() -> str:
    return storable(chosen_path("kernel_state"))


def connect() -> Trader:
    """A client, and a span, that end with the command."""
    context = click.get_current_context()
    tracing.start("paper-trader-client")
    context.with_resource(tracing.span(f"paper-trader {context.info_name}"))
    return context.with_resource(closing(Trader(chosen_path("state"))))
