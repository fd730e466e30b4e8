"""An order in words, with what was claimed, what was computed and what was seen kept apart."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from paper_trader import rules
from paper_trader.risk import dollars
from paper_trader.v1 import trader_pb2 as api
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Tier

# Colour only repeats what the word says.
STATUS_COLOURS = {
    **dict.fromkeys([rules.RISK_REJECTED, rules.DENIED], "red"),
    **dict.fromkeys([rules.AWAITING_APPROVAL, rules.DISPATCHED, rules.OUTCOME_UNKNOWN], "yellow"),
    rules.APPROVED: "cyan",
    rules.COMMITTED: "green",
}


class Row(NamedTuple):
    """One line, safe to put on a terminal."""

    label: str
    text: str
    colour: str | None = None


def status_word(order: api.Order | api.Step) -> str:
    return word(api.OrderStatus, order.status)


def terms(claim: api.Claim) -> str:
    price = f"limit {dollars(claim.limit_price_cents)}" if claim.limit_price_cents else "at market"
    return f"{word(api.Side, claim.side)} {claim.quantity:,} {claim.symbol} {price}"


def _claim(order: api.Order) -> list[Row]:
    claim, source = order.claim, order.source
    if source.attempt_id:
        attempt = Row("attempt", f"{source.attempt_id[:8]} (in the kernel's record)", "green")
    elif source.verdict == api.SOURCE_VERDICT_NOT_FOUND:
        attempt = Row("attempt", f"{claim.source_attempt_id} (NOT FOUND in the kernel's record)", "red")
    else:
        attempt = Row("attempt", f"{claim.source_attempt_id} (claimed)")

    def checked(label: str, claimed: str, matches: bool, recorded: str) -> Row:
        if not source.attempt_id:
            return Row(label, f"{claimed} (claimed)")
        if matches:
            return Row(label, f"{claimed} (matches the record)", "green")
        return Row(label, f"{claimed} (MISMATCH: the record says {one_line(recorded)})", "red")

    reasons = visible(claim.rationale.replace("\r\n", "\n")).expandtabs(4).split("\n")
    return [
        Row("order", terms(claim)),
        checked("agent", claim.agent.name, source.name_matches, source.agent.name),
        checked("tier", word(Tier, claim.tier), source.tier_matches, word(Tier, source.tier)),
        attempt,
        # The margin keeps the agent's lines from passing for ours.
        *(Row("" if number else "why", f"| {line}") for number, line in enumerate(reasons)),
    ]


def _risk(order: api.Order) -> list[Row]:
    return [
        *(
            Row("pass" if each.passed else "FAIL", f"{each.rule}: {each.detail}", None if each.passed else "red")
            for each in order.risk.rules
        ),
        Row("policy", f"{order.risk.policy.name}, frozen at proposal"),
    ]


def _broker(order: api.Order) -> list[Row]:
    broker, receipt = order.broker, order.broker.receipt
    if broker.HasField("receipt"):
        fill = f"{receipt.filled_quantity:,} at {dollars(receipt.fill_price_cents)}"
        rows = [Row("receipt", receipt.broker_order_id, "green"), Row("filled", fill)]
    elif order.status == rules.OUTCOME_UNKNOWN:
        rows = [Row("receipt", "none: the broker cannot confirm the order", "yellow")]
    elif order.status == rules.DISPATCHED:
        rows = [Row("receipt", "none recorded since dispatch", "yellow")]
    else:
        rows = [Row("receipt", "none: not sent")]
    inside = f"holds {broker.orders}, was sent {broker.submissions}"
    return [*rows, Row("effect", order.effect_id[:8]), Row("simulator", inside)]


def _history(order: api.Order) -> list[Row]:
    return [
        Row(
            datetime.fromtimestamp(step.at_ms / 1000).strftime("%H:%M:%S"),
            f"{status_word(step)}{step.note and ': '}{step.note} (pid {step.pid})",
        )
        for step in order.history
    ]


PANES: dict[str, Callable[[api.Order], list[Row]]] = {
    "Agent claim": _claim,
    "Risk result": _risk,
    "Broker evidence": _broker,
    "History": _history,
}
