"""`paper-trader`"""

import os
import sys

import click

from paper_trader import risk, rules
from paper_trader.cli import options, output
from paper_trader.client import locate
from paper_trader.v1 import trader_pb2 as api
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.terminal.command_line import (
    CONTEXT_SETTINGS,
    chosen_path,
    complain,
    print_json,
    run_and_exit,
    say,
)
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.version import __version__
from supervisor_proto.runtime.words import numbers_by_word
from supervisor_proto.v1.common_pb2 import AgentIdentity, Tier

_TIERS, _SIDES, _ORDER_TYPES = numbers_by_word(Tier), numbers_by_word(api.Side), numbers_by_word(api.OrderType)
_FAULTS = {name.replace("_", "-"): number for name, number in numbers_by_word(api.Fault).items()}

_PROPOSE_EXAMPLE = """\b
Example: paper-trader propose --source-attempt-id turn-example --agent-name goose --agent-trust external \\
  --symbol SPY --side buy --order-type limit --quantity 10 --limit-price-cents 50000 --rationale "a trend"
"""


def _one_of(words: dict[str, int]) -> click.Choice[str]:
    return click.Choice(list(words), case_sensitive=False)


def _amount(_: click.Context, option: click.Parameter, amount: int | None) -> int | None:
    # The server checks too, but a number past 64 bits could not be sent to it.
    return None if amount is None else rules.valid_amount(amount, str(option.name))


@click.group(context_settings=CONTEXT_SETTINGS)
@options.state_option
@options.kernel_option
@click.version_option(__version__, message="paper-trader %(version)s")
def cli() -> None:
    """Take an agent's proposed order through risk, your approval and a simulated broker. No order is ever live."""


@cli.command(epilog=_PROPOSE_EXAMPLE)
@click.option("--source-attempt-id", required=True, type=storable, metavar="ID", help="The attempt that proposes it.")
@click.option("--agent-name", required=True, type=storable, metavar="NAME", help="Who the agent says it is.")
@click.option("--agent-trust", required=True, type=_one_of(_TIERS), help="The tier that it claims.")
@click.option("--symbol", required=True, type=storable, metavar="TICKER", help="Such as SPY.")
@click.option("--side", required=True, type=_one_of(_SIDES))
@click.option("--order-type", required=True, type=_one_of(_ORDER_TYPES))
@click.option("--quantity", required=True, type=int, callback=_amount, help="Whole shares.")
@click.option("--limit-price-cents", type=int, callback=_amount, help="For a limit order. 50000 is $500.00.")
@click.option("--rationale", required=True, type=storable, metavar="TEXT", help="Why, in the agent's words.")
@click.option("--idempotency-key", type=storable, metavar="KEY", help="The same key returns the same order.")
@options.kernel_option
@options.result_options
def propose(
    source_attempt_id: str,
    agent_name: str,
    agent_trust: str,
    symbol: str,
    side: str,
    order_type: str,
    quantity: int,
    limit_price_cents: int | None,
    rationale: str,
    idempotency_key: str | None,
    as_json: bool,
) -> int:
    """Record an agent's proposal, and apply the risk policy."""
    claim = api.Claim(
        source_attempt_id=source_attempt_id,
        agent=AgentIdentity(name=agent_name),
        tier=_TIERS[agent_trust],
        symbol=symbol,
        side=_SIDES[side],
        order_type=_ORDER_TYPES[order_type],
        quantity=quantity,
        limit_price_cents=limit_price_cents,
        rationale=rationale,
    )
    key = "" if idempotency_key is None else rules.valid_name(idempotency_key, "idempotency_key")
    order = options.connect().propose(claim, key=key, kernel_state=options.kernel_state())
    output.print_order(order, as_json=as_json)
    if order.risk.passed:
        return exit_codes.SUCCESS
    complain(f"The risk policy rejected the order ({risk.breaches(order.risk)}).")
    return exit_codes.REFUSED


@cli.command(epilog="Example: paper-trader approve 3f2a")
@options.order_argument
@options.result_options
def approve(order_id: str, as_json: bool) -> None:
    """Allow an order to be dispatched once."""
    output.print_order(options.connect().decide(order_id, allow=True), as_json=as_json)


@cli.command(epilog="Example: paper-trader deny 3f2a")
@options.order_argument
@options.result_options
def deny(order_id: str, as_json: bool) -> None:
    """Refuse an order for good."""
    output.print_order(options.connect().decide(order_id, allow=False), as_json=as_json)


@cli.command(epilog="Example: paper-trader dispatch 3f2a --inject crash-after-accept")
@options.order_argument
@click.option("--inject", type=_one_of(_FAULTS), help="Kill the trader once the broker accepts, or lose the reply.")
@options.result_options
def dispatch(order_id: str, inject: str | None, as_json: bool) -> int:
    """Send an approved order to the simulated broker."""
    return _report_outcome(
        options.connect().dispatch(order_id, _FAULTS[inject] if inject else api.FAULT_UNSPECIFIED), as_json
    )


@cli.command(epilog="Example: paper-trader reconcile 3f2a")
@options.order_argument
@options.result_options
def reconcile(order_id: str, as_json: bool) -> int:
    """Ask the broker what became of a dispatched order. Never sends it again."""
    return _report_outcome(options.connect().reconcile(order_id), as_json)


def _report_outcome(order: api.Order, as_json: bool) -> int:
    output.print_order(order, as_json=as_json)
    return exit_codes.OUTCOME_UNKNOWN if order.status in rules.IN_DOUBT else exit_codes.SUCCESS


@cli.command(epilog="Example: paper-trader show 3f2a --json")
@options.order_argument
@options.kernel_option
@options.result_options
def show(order_id: str, as_json: bool) -> None:
    """Show an order's claim, risk result, broker evidence and history."""
    output.print_order(options.connect().get(order_id, kernel_state=options.kernel_state()), as_json=as_json)


@cli.command("list", epilog="Example: paper-trader list --json")
@options.result_options
def list_orders(as_json: bool) -> None:
    """List the orders, oldest first."""
    output.print_orders(list(options.connect().orders()), as_json=as_json)


@cli.command(epilog="Example: paper-trader tui 3f2a")
@options.order_argument
@options.kernel_option
@options.state_option
def tui(order_id: str) -> None:
    """Review, decide, dispatch and reconcile an order on one screen."""
    trader = options.connect()
    order = trader.get(order_id, kernel_state=options.kernel_state())
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("The TUI needs a terminal. In a script, use `show`, `approve` and `dispatch`.")
    from paper_trader.cli.tui import OrderScreen

    OrderScreen(trader, order).run()


@cli.command(epilog="Example: paper-trader --state paper.db serve")
@options.state_option
def serve() -> None:
    """Run the trader in the foreground. Other commands start it by themselves."""
    state = locate(chosen_path("state")).database
    # Its stdout is for a client that waits for it to start. People read its log, on stderr.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    argv = [sys.executable, "-P", "-m", "paper_trader", str(state), "--foreground"]
    os.execve(sys.executable, argv, {"AGENT_SUPERVISOR_IDLE": "0", "GRPC_ENABLE_FORK_SUPPORT": "0", **os.environ})


@cli.command(epilog="Example: paper-trader stop")
@options.result_options
def stop(as_json: bool) -> None:
    """Stop the trader now. It also leaves by itself when idle."""
    stopped = options.connect().stop()
    if as_json:
        print_json({"stopped": stopped})
    else:
        say("Stopped the paper trader." if stopped else "No paper trader was running.")


def main() -> None:
    run_and_exit(cli, "paper-trader")
