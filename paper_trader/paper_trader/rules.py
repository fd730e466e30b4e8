"""What a valid claim is, how it compares with a kernel's record, and how an order's status may change."""

import re

from paper_trader import limits
from paper_trader.v1.trader_pb2 import ORDER_TYPE_LIMIT, Claim, Order, OrderStatus, SourceCheck, SourceVerdict
from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import enum_word, word
from supervisor_proto.v1.common_pb2 import AgentIdentity
from supervisor_proto.v1.records_pb2 import Attempt

RISK_REJECTED = OrderStatus.ORDER_STATUS_RISK_REJECTED
AWAITING_APPROVAL = OrderStatus.ORDER_STATUS_AWAITING_APPROVAL
APPROVED = OrderStatus.ORDER_STATUS_APPROVED
DENIED = OrderStatus.ORDER_STATUS_DENIED
DISPATCHED = OrderStatus.ORDER_STATUS_DISPATCHED
COMMITTED = OrderStatus.ORDER_STATUS_COMMITTED
OUTCOME_UNKNOWN = OrderStatus.ORDER_STATUS_OUTCOME_UNKNOWN

# Nothing leads back to APPROVED or DISPATCHED: an approval is spent once.
TRANSITIONS = {
    OrderStatus.ORDER_STATUS_UNSPECIFIED: {RISK_REJECTED, AWAITING_APPROVAL},
    AWAITING_APPROVAL: {APPROVED, DENIED},
    APPROVED: {DISPATCHED},
    DISPATCHED: {COMMITTED, OUTCOME_UNKNOWN},
    OUTCOME_UNKNOWN: {COMMITTED},
}
UNSETTLED = {APPROVED, DISPATCHED, OUTCOME_UNKNOWN}
IN_DOUBT = {DISPATCHED, OUTCOME_UNKNOWN}

NEXT_STEP = {
    RISK_REJECTED: "Propose an order that is within the policy.",
    AWAITING_APPROVAL: "Approve or deny it.",
    APPROVED: "Dispatch it.",
    DENIED: "A denial is final. Propose a new order.",
    DISPATCHED: "The broker may have it, so it is never sent again. Reconcile it.",
    COMMITTED: "It is filled, and nothing is left to do.",
    OUTCOME_UNKNOWN: "The broker may have it, so it is never sent again and still counts toward the limits.",
}


def require_transition(order: Order, status: OrderStatus.ValueType, verb: str) -> None:
    if status not in TRANSITIONS.get(order.status, ()):
        now = word(OrderStatus, order.status)
        raise WrongStatus(f"Cannot {verb} order {order.order_id[:8]}: it is {now}. {NEXT_STEP[order.status]}")


def valid_name(text: str, field: str) -> str:
    name = text.strip()
    if not 0 < len(name) <= limits.NAME_CHARS or not name.isprintable():
        raise _invalid(field, f"must be one line of 1 to {limits.NAME_CHARS} printable characters")
    return name


def valid_amount(amount: int, field: str) -> int:
    most = limits.QUANTITY if field == "quantity" else limits.PRICE_CENTS
    if not 0 < amount <= most:
        raise _invalid(field, f"must be a whole number from 1 to {most:,}, not {one_line(str(amount), 30)}")
    return amount


def valid_claim(given: Claim) -> Claim:
    """The claim in its one spelling, so that two which mean the same are equal."""
    for field in ("tier", "side", "order_type"):
        if not enum_word(Claim.DESCRIPTOR.fields_by_name[field].enum_type, getattr(given, field)):
            raise _invalid(field, "is missing or unknown")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9./-]{0,19}", given.symbol.strip()):
        raise _invalid("symbol", f"must be a ticker such as SPY, not {one_line(given.symbol, 30)!r}")
    if not 0 < len(given.rationale.strip()) <= limits.RATIONALE_CHARS:
        raise _invalid("rationale", f"must say why, in 1 to {limits.RATIONALE_CHARS:,} characters")
    is_limit = given.order_type == ORDER_TYPE_LIMIT
    if is_limit != given.HasField("limit_price_cents"):
        needs = "A limit order needs a price. Give" if is_limit else "A market order takes no price. Leave out"
        raise InvalidArgument(f"{needs} --limit-price-cents.", field="limit_price_cents")
    details = {
        field: valid_name(value, f"agent_{field}")
        for field in ("version", "external_session_id")
        if (value := getattr(given.agent, field))
    }
    return Claim(
        source_attempt_id=valid_name(given.source_attempt_id, "source_attempt_id"),
        agent=AgentIdentity(name=valid_name(given.agent.name, "agent_name"), **details),
        tier=given.tier,
        symbol=given.symbol.strip().upper(),
        side=given.side,
        order_type=given.order_type,
        quantity=valid_amount(given.quantity, "quantity"),
        limit_price_cents=valid_amount(given.limit_price_cents, "limit_price_cents") if is_limit else None,
        rationale=given.rationale.strip(),
    )


def compare_source(claim: Claim, attempt: Attempt) -> SourceCheck:
    # People know an agent by its preset ("claude") as well as by the name that it reports ("Claude Code").
    name_matches = claim.agent.name.casefold() in (attempt.agent.name.casefold(), attempt.worker.agent.casefold())
    tier_matches = claim.tier == attempt.tier
    agrees = name_matches and tier_matches
    return SourceCheck(
        verdict=SourceVerdict.SOURCE_VERDICT_VERIFIED if agrees else SourceVerdict.SOURCE_VERDICT_MISMATCH,
        attempt_id=attempt.attempt_id,
        agent=attempt.agent,
        tier=attempt.tier,
        name_matches=name_matches,
        tier_matches=tier_matches,
    )


def _invalid(field: str, problem: str) -> InvalidArgument:
    noun = "limit price in cents" if field == "limit_price_cents" else field.replace("_", " ")
    return InvalidArgument(f"The {noun} {problem}.", field=field)
