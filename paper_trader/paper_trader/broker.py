"""The simulated broker. Its store is a file of its own, so its commits and the trader's can come apart."""

import time
import uuid
from pathlib import Path

from paper_trader.v1.trader_pb2 import Order, Receipt, Side
from supervisor_proto.runtime.errors import IdReused
from supervisor_proto.runtime.server import state_file
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.words import word


class Broker:
    """Fills each order whole and at once, at the price that risk assessed. It knows an order by its effect id."""

    def __init__(self, path: Path) -> None:
        migrations = state_file.read_migrations("paper_trader", "broker_migrations")
        self._db = state_file.open_writer(path, b"PpBr", migrations)

    def close(self) -> None:
        self._db.close()

    def submit(self, order: Order, *, lose_response: bool = False) -> Receipt | None:
        """Sending an order again fills nothing more, and gets the first answer. None is no answer."""
        claim, price = order.claim, order.risk.price_cents
        terms = f"{word(Side, claim.side)} {claim.quantity} {claim.symbol} {price}"
        receipt = Receipt(
            broker_order_id=f"paper-{uuid.uuid4().hex[:12]}",
            effect_id=order.effect_id,
            filled_quantity=claim.quantity,
            fill_price_cents=price,
            accepted_ms=time.time_ns() // 1_000_000,
        )
        with self._db:
            held_terms = self._db.execute(
                "INSERT INTO fills VALUES (?, ?, ?, ?, 1)"
                " ON CONFLICT DO UPDATE SET submissions = submissions + 1 RETURNING terms",
                (order.effect_id, terms, receipt.SerializeToString(), not lose_response),
            ).get
            if held_terms != terms:
                raise IdReused(f"The broker holds another order for the effect {order.effect_id}.")
            crash_point("paper_before_broker_commit")
        crash_point("paper_after_broker_commit")
        return self.look_up(order.effect_id)

    def look_up(self, effect_id: str) -> Receipt | None:
        """None means that the broker cannot confirm the order, which is no proof that it does not have it."""
        body = self._db.execute("SELECT receipt FROM fills WHERE effect_id = ? AND can_confirm", (effect_id,)).get
        return Receipt.FromString(body) if body else None

    def count(self, effect_id: str) -> tuple[int, int]:
        """Orders held and submissions received: the simulator's inside view, for people and never for decisions."""
        sql = "SELECT count(*), coalesce(sum(submissions), 0) FROM fills WHERE effect_id = ?"
        orders, submissions = self._db.execute(sql, (effect_id,)).get
        return orders, submissions
