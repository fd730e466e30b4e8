"""Printing orders for people and for programs."""

import json
import os
from collections.abc import Iterable

import click

from paper_trader import rules
from paper_trader.cli.panes import PANES, STATUS_COLOURS, status_word, terms
from paper_trader.v1.trader_pb2 import Order, SourceVerdict
from supervisor_proto.runtime.json_form import to_json
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import word


def _styled(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    plain = os.environ.get("NO_COLOR") or not (colour or bold)
    return visible(text) if plain else click.style(visible(text), fg=colour, bold=bold)


def print_error(message: str) -> None:
    click.echo(_styled(f"error: {message}", "red"), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2 if os.isatty(1) else None))


def print_order(order: Order, *, as_json: bool) -> None:
    if as_json:
        print_json(to_json(order))
        return
    click.echo(f"order_id  {order.order_id}\nstatus    {_styled(status_word(order), STATUS_COLOURS[order.status])}")
    for title, rows in PANES.items():
        click.echo("\n" + _styled(title, bold=True))
        for row in rows(order):
            click.echo(f"  {row.label:<10} {_styled(row.text, row.colour)}")
    click.echo("\n" + rules.NEXT_STEP[order.status])


def print_orders(orders: Iterable[Order], *, as_json: bool) -> None:
    if as_json:
        print_json([to_json(order) for order in orders])
        return
    lines = [
        f"{order.order_id[:8]}  {_styled(f'{status_word(order):<17}', STATUS_COLOURS[order.status])}  "
        f"{terms(order.claim):<30}  {word(SourceVerdict, order.source.verdict):<9}  "
        f"{one_line(order.claim.agent.name, 30)}"
        for order in orders
    ]
    if lines:
        click.echo("\n".join([f"{'ID':<8}  {'STATUS':<17}  {'ORDER':<30}  {'SOURCE':<9}  AGENT", *lines]))
    else:
        click.echo("No orders yet. `paper-trader propose --help` shows how to make one.", err=True)
