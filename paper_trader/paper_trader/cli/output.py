"""Printing orders for people and for programs."""

from collections.abc import Sequence

from paper_trader import rules
from paper_trader.cli.panes import PANES, STATUS_COLOURS, status_word, terms
from paper_trader.v1.trader_pb2 import Order, SourceVerdict
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.terminal.command_line import print_json, say
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word


def print_order(order: Order, *, as_json: bool) -> None:
    if as_json:
        print_json(to_json(order))
        return
    say(f"order_id  {order.order_id}\nstatus    ", nl=False)
    say(status_word(order), fg=STATUS_COLOURS[order.status])
    for title, rows in PANES.items():
        say(f"\n{title}", bold=True)
        for row in rows(order):
            say(f"  {row.label:<10} ", nl=False)
            say(row.text, fg=row.colour)
    say(f"\n{rules.NEXT_STEP[order.status]}")


def print_orders(orders: Sequence[Order], *, as_json: bool) -> None:
    if as_json:
        print_json([to_json(order) for order in orders])
    elif not orders:
        say("No orders yet. `paper-trader propose --help` shows how to make one.", err=True)
    else:
        say(f"{'ID':<8}  {'STATUS':<17}  {'ORDER':<30}  {'SOURCE':<9}  AGENT", dim=True)
        for order in orders:
            source = word(SourceVerdict, order.source.verdict)
            say(f"{order.order_id[:8]}  ", nl=False)
            say(f"{status_word(order):<17}", nl=False, fg=STATUS_COLOURS[order.status])
            say(f"  {terms(order.claim):<30}  {source:<9}  {one_line(order.claim.agent.name, 30)}")
