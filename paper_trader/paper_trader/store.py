"""The trader's own record of orders. Each method that changes one is a single transaction."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from paper_trader import risk, rules
from paper_trader.v1.trader_pb2 import SIDE_BUY, Claim, Exposure, Order, OrderStatus, Receipt, SourceCheck
from supervisor_proto.runtime.errors import AmbiguousId, IdReused, InvalidArgument, LimitExceeded, NotFound
from supervisor_proto.runtime.server import state_file
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line

_PAGE_ORDERS = 200


class OrderStore:
    def __init__(self, path: Path) -> None:
        self._db = state_file.open_writer(path, b"PpTr", state_file.read_migrations("paper_trader"))

    def close(self) -> None:
        self._db.close()

    def get(self, order_id: str) -> Order:
        prefix = order_id.strip().lower()
        if not prefix:
            raise InvalidArgument("No order id was given. `paper-trader list` shows them.", field="order_id")
        found = self._select("order_id BETWEEN ?1 AND ?1 || 'z' LIMIT 2", prefix)
        if not found:
            raise NotFound(f"There is no order with the id {one_line(order_id)!r}. `paper-trader list` shows them.")
        if len(found) > 1:
            raise AmbiguousId(f"More than one order starts with {prefix!r}. Give more of the id.")
        return found[0]

    def all(self) -> Iterator[Order]:
        """Oldest first. No cursor is open between orders, so changes can go on meanwhile."""
        sql = "seq > coalesce((SELECT seq FROM orders WHERE order_id = ?), 0) ORDER BY seq LIMIT ?"
        last = ""
        while page := self._select(sql, last, _PAGE_ORDERS):
            last = page[-1].order_id
            yield from page

    def propose(self, key: str, claim: Claim, source: SourceCheck) -> Order:
        with self._commit("propose"):
            if earlier := self._select("idempotency_key = ?", key):
                return _same_proposal(earlier[0], claim)
            order = Order(
                order_id=uuid.uuid4().hex,
                effect_id=uuid.uuid4().hex,
                idempotency_key=key,
                claim=claim,
                source=source,
                risk=risk.assess(claim, risk.PAPER_POLICY, self._exposure(claim.symbol)),
            )
            self._save(order, rules.AWAITING_APPROVAL if order.risk.passed else rules.RISK_REJECTED)
        return order

    def decide(self, order_id: str, request_id: str, *, allow: bool) -> Order:
        with self._commit("decide"):
            order = self.get(order_id)
            if request_id and (order.decision.request_id, order.decision.allowed) == (request_id, allow):
                return order
            status = rules.APPROVED if allow else rules.DENIED
            rules.require_transition(order, status, "approve" if allow else "deny")
            order.decision.request_id, order.decision.allowed = request_id, allow
            if allow:
                # Proposals reserve nothing, so two that each passed may not both fit.
                now = risk.assess(order.claim, order.risk.policy, self._exposure(order.claim.symbol))
                if not now.passed:
                    raise LimitExceeded(
                        f"Cannot approve order {order.order_id[:8]}: with the orders approved since, it breaches the "
                        f"policy ({risk.breaches(now)}).\nDeny it, or approve it once there is room."
                    )
                order.decision.risk.CopyFrom(now)
            self._save(order, status, "allowed once" if allow else "")
        return order

    def spend_approval(self, order_id: str, request_id: str, note: str) -> Order | None:
        """The order, which the caller may now send once. None if this request has had that chance already."""
        with self._commit("dispatch"):
            order = self.get(order_id)
            if request_id and order.dispatch_request_id == request_id:
                return None
            rules.require_transition(order, rules.DISPATCHED, "dispatch")
            order.dispatch_request_id = request_id
            self._save(order, rules.DISPATCHED, note)
        return order

    def settle(self, order_id: str, receipt: Receipt | None, note: str) -> Order:
        status = rules.COMMITTED if receipt else rules.OUTCOME_UNKNOWN
        with self._commit("settle"):
            order = self.get(order_id)
            if order.status in (status, rules.COMMITTED):
                return order
            rules.require_transition(order, status, "reconcile")
            if receipt:
                order.broker.receipt.CopyFrom(receipt)
            self._save(order, status, note)
        return order

    @contextmanager
    def _commit(self, name: str) -> Iterator[None]:
        with self._db:
            yield
            crash_point(f"paper_before_{name}_commit")
        crash_point(f"paper_after_{name}_commit")

    def _select(self, condition: str, *args: str | int) -> list[Order]:
        rows: list[Any] = self._db.execute(f"SELECT body FROM orders WHERE {condition}", args).fetchall()
        return [Order.FromString(body) for (body,) in rows]

    def _save(self, order: Order, status: OrderStatus.ValueType, note: str = "") -> None:
        assert status in rules.TRANSITIONS[order.status]
        order.status = status
        order.history.add(status=status, at_ms=time.time_ns() // 1_000_000, pid=os.getpid(), note=note)
        claim, body = order.claim, order.SerializeToString()
        self._db.execute(
            "INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (order_id) DO UPDATE SET status = excluded.status, body = excluded.body",
            (order.order_id, order.idempotency_key, claim.symbol, status, claim.side, claim.quantity, body),
        )

    def _exposure(self, symbol: str) -> Exposure:
        exposure = Exposure()
        sql = "SELECT status, side, sum(quantity) FROM orders WHERE symbol = ? GROUP BY status, side"
        rows: list[Any] = self._db.execute(sql, (symbol,)).fetchall()
        for status, side, shares in rows:
            if status == rules.COMMITTED:
                exposure.held += shares if side == SIDE_BUY else -shares
            elif status in rules.UNSETTLED and side == SIDE_BUY:
                exposure.unsettled_buys += shares
            elif status in rules.UNSETTLED:
                exposure.unsettled_sells += shares
        return exposure


def _same_proposal(earlier: Order, claim: Claim) -> Order:
    fields = Claim.DESCRIPTOR.fields_by_name
    if changed := [field for field in fields if getattr(earlier.claim, field) != getattr(claim, field)]:
        raise IdReused(
            f"The idempotency key {earlier.idempotency_key!r} belongs to order {earlier.order_id[:8]}, which has a "
            f"different {', '.join(changed)}. Use a new key for a new order."
        )
    return earlier
