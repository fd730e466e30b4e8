"""The Python client of the paper trader. The command line and the TUI use nothing else."""

import os
from collections.abc import Iterator
from typing import cast

import grpc

from paper_trader import PROCESS_NAME
from paper_trader.v1 import trader_pb2 as api
from paper_trader.v1.trader_pb2_grpc import TraderServiceStub
from supervisor_proto.runtime.rpc.connection import Connection
from supervisor_proto.runtime.system.paths import StatePaths


def locate(state: str | os.PathLike[str] | None) -> StatePaths:
    """The kernel's variables play no part, so the default is never the kernel's file."""
    return StatePaths.locate(state or os.environ.get("PAPER_TRADER_STATE") or "~/.agent-supervisor/paper-trader.db")


class Trader:
    """Talks to the trader of one state file, starting it when needed. Safe to share between threads."""

    def __init__(self, state: str | os.PathLike[str] | None = None, *, start: bool = True) -> None:
        self.paths = locate(state)
        self._connection = Connection(self.paths, PROCESS_NAME, "paper_trader" if start else None)
        self.stub = TraderServiceStub(cast(grpc.Channel, self._connection))

    def close(self) -> None:
        self._connection.close()

    def propose(self, claim: api.Claim, *, key: str = "", kernel_state: str = "") -> api.Order:
        """With no `key`, each call is a new order."""
        request = api.ProposeOrderRequest(request_id=key, claim=claim, kernel_state=kernel_state)
        return self.stub.ProposeOrder(request).order

    def decide(self, order_id: str, *, allow: bool) -> api.Order:
        return self.stub.DecideOrder(api.DecideOrderRequest(order_id=order_id, allow=allow)).order

    def dispatch(self, order_id: str, inject: api.Fault.ValueType = api.FAULT_UNSPECIFIED) -> api.Order:
        """If the trader dies, its successor says how far the order got, and does not send it again."""
        return self.stub.DispatchOrder(api.DispatchOrderRequest(order_id=order_id, inject=inject)).order

    def reconcile(self, order_id: str) -> api.Order:
        return self.stub.ReconcileOrder(api.ReconcileOrderRequest(order_id=order_id)).order

    def get(self, order_id: str, *, kernel_state: str = "") -> api.Order:
        return self.stub.GetOrder(api.GetOrderRequest(order_id=order_id, kernel_state=kernel_state)).order

    def orders(self) -> Iterator[api.Order]:
        for page in self.stub.ListOrders(api.ListOrdersRequest()):
            yield from page.orders

    def stop(self) -> bool:
        """Return once the trader is gone: False if none was running."""
        stopping = self._connection.stop_server(
            lambda channel, timeout: TraderServiceStub(channel).Stop(api.StopRequest(), timeout=timeout)
        )
        return stopping is not None
