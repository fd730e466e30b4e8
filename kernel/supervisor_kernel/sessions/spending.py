"""What a session and its children have spent."""

from supervisor_kernel.db.transaction import Reader
from supervisor_proto.runtime.usage import add_usage
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.records_pb2 import Attempt, Prices, Session


def of_tree(db: Reader, session: Session) -> Usage:
    sql = "SELECT body FROM attempts WHERE session IN (SELECT name FROM sessions WHERE name = ?1 OR parent = ?1)"
    total = Usage()
    for attempt in db.load_all(Attempt, sql, session.name):
        attempt.usage.cost_microusd = attempt.usage.cost_microusd or _priced(attempt.usage, session.allowance.prices)
        add_usage(total, attempt.usage)
    return total


def _priced(usage: Usage, prices: Prices) -> int:
    # A dollar for a million tokens is a millionth of one for each.
    cached = min(usage.cached_input_tokens, usage.input_tokens)
    read = (usage.input_tokens - cached) * prices.input + cached * prices.cached_input
    return min(round(read + usage.output_tokens * prices.output), 2**53)
