"""What a session, its children and the judge of its stops have spent."""

from typing import NamedTuple

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.sessions import store
from supervisor_proto.runtime.records.usage import add_usage, priced
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.records_pb2 import Attempt, Prices, Session


class Spending(NamedTuple):
    usage: Usage
    # Some tokens have neither a reported cost nor a price.
    is_unpriced: bool


def of_tree(db: Reader, session: Session, since_ms: int = 0) -> Spending:
    """Of the attempts that had not ended by `since_ms`."""
    sql = "SELECT body FROM attempts WHERE session IN (SELECT name FROM sessions WHERE name = ?1 OR parent = ?1)"
    total = Usage()
    add_usage(total, session.judge_usage)
    is_unpriced = bool(total.input_tokens) and not total.cost_microusd and not session.allowance.HasField("prices")
    for attempt in db.load_all(Attempt, sql, session.name):
        if 0 < attempt.ended_ms < since_ms:
            continue
        usage = attempt.usage
        has_reported_cost = usage.cost_microusd > usage.estimated_microusd
        if not has_reported_cost and (usage.input_tokens or usage.output_tokens):
            spender = session if attempt.session == session.name else store.get_session(db, attempt.session)
            prices = _prices_for(attempt, spender if spender.is_reviewer else session)
            if prices is not None:
                usage.cost_microusd, usage.estimated_microusd = priced(usage, prices), 0
            elif not usage.cost_microusd:
                is_unpriced = True
        add_usage(total, usage)
    return Spending(total, is_unpriced)


def _prices_for(attempt: Attempt, session: Session) -> Prices | None:
    if attempt.HasField("prices"):
        return attempt.prices
    # Prices that were given later apply to earlier attempts too, unless those were on another engine.
    is_same_engine = attempt.started_ms >= session.engine_since_ms
    return session.allowance.prices if is_same_engine and session.allowance.HasField("prices") else None
