"""The options that commands share."""

import os
from contextlib import closing

import click

from paper_trader.client import Trader
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.terminal.command_line import F, chosen_path, json_option, path_option
from supervisor_proto.runtime.text import storable

state_option = path_option(
    "--state", "The trader's state file. Default: $PAPER_TRADER_STATE, else ~/.agent-supervisor/paper-trader.db."
)
kernel_option = path_option(
    "--kernel-state", "A kernel's state file. `propose`, `show` and `tui` check the source attempt against it."
)
order_argument = click.argument("order_id", metavar="ID", type=storable)


def result_options(function: F) -> F:
    return json_option(state_option(function))


def kernel_state() -> str:
    path = chosen_path("kernel_state")
    return storable(os.path.abspath(os.path.expanduser(path))) if path else ""


def connect() -> Trader:
    """A client, and a span, that end with the command."""
    context = click.get_current_context()
    tracing.start("paper-trader-client")
    context.with_resource(tracing.span(f"paper-trader {context.info_name}"))
    return context.with_resource(closing(Trader(chosen_path("state"))))
