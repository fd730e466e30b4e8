from contextlib import closing

import apsw
import pytest

from paper_trader import PROCESS_NAME
from paper_trader.client import Trader
from supervisor_proto.runtime.rpc import daemon
from tests.support.world import eventually

EXAMPLE = {
    "source-attempt-id": "turn-example",
    "agent-name": "goose",
    "agent-trust": "external",
    "symbol": "SPY",
    "side": "buy",
    "order-type": "limit",
    "quantity": 10,
    "limit-price-cents": 50000,
    "rationale": "paper-only trend hypothesis",
}


class Desk:
    """A user of the paper trader, with a state file of their own."""

    def __init__(self, world):
        self.world, self.state = world, world.folder / "paper.db"
        # For looking on. It never starts a trader.
        self.trader = Trader(self.state, start=False)

    def flags(self, **changes):
        chosen = EXAMPLE | {name.replace("_", "-"): value for name, value in changes.items()}
        return [f"--{name}={value}" for name, value in chosen.items() if value is not None]

    def start(self, *args, as_json=True, **options):
        return self.world.start("--state", self.state, *args, *["--json"][:as_json], program="paper-trader", **options)

    def wait_until_serving(self):
        eventually(lambda: daemon.is_listening(self.trader.paths, PROCESS_NAME), "the trader")

    def json(self, *args, exit_code=0, **options):
        return self.start(*args, **options).finish(exit_code).json

    def refusal(self, *args):
        return self.world.refusal("--state", self.state, *args, program="paper-trader")

    def propose(self, exit_code=0, **changes):
        return self.json("propose", *self.flags(**changes), exit_code=exit_code)

    def approved(self, **changes):
        return self.json("approve", self.propose(**changes)["order_id"])["order_id"]

    def submissions(self):
        """How often the broker was sent each order that it holds, read from its own file."""
        (path,) = (self.world.folder / "paper.db.d").glob("broker*.db")
        with closing(apsw.Connection(str(path))) as broker:
            return [count for (count,) in broker.execute("SELECT submissions FROM fills")]


@pytest.fixture
def desk(warm):
    own = Desk(warm)
    yield own
    own.trader.stop()
