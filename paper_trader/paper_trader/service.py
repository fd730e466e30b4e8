"""TraderService. Nothing awaits between a dispatch and its receipt, so no other call can see one half done."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable

from paper_trader import rules
from paper_trader.broker import Broker
from paper_trader.source import check_source
from paper_trader.store import OrderStore
from paper_trader.v1 import trader_pb2 as api
from paper_trader.v1.trader_pb2_grpc import TraderServiceServicer
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.channels import batched
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.words import word


class TraderService(TraderServiceServicer):
    def __init__(self, orders: OrderStore, broker: Broker, leave: Callable[[], None]) -> None:
        self._orders, self._broker, self._leave = orders, broker, leave

    async def ProposeOrder(self, request: api.ProposeOrderRequest, context: Context) -> api.ProposeOrderResponse:
        key, claim = rules.valid_name(request.request_id, "idempotency_key"), rules.valid_claim(request.claim)
        source = api.SourceCheck(verdict=api.SOURCE_VERDICT_CLAIMED)
        if request.kernel_state:
            source = await asyncio.to_thread(check_source, claim, request.kernel_state)
        with tracing.span("paper.propose") as attributes:
            order = self._orders.propose(key, claim, source)
            attributes.update(_traced(order))
        return api.ProposeOrderResponse(order=self._shown(order))

    async def DecideOrder(self, request: api.DecideOrderRequest, context: Context) -> api.DecideOrderResponse:
        with tracing.span("paper.decide") as attributes:
            order = self._orders.decide(request.order_id, request.request_id, allow=request.allow)
            attributes.update(_traced(order))
        return api.DecideOrderResponse(order=self._shown(order))

    async def DispatchOrder(self, request: api.DispatchOrderRequest, context: Context) -> api.DispatchOrderResponse:
        fault = word(api.Fault, request.inject).replace("_", "-")
        if request.inject and not fault:
            raise InvalidArgument(f"There is no fault numbered {request.inject}.", field="inject")
        if order := self._orders.spend_approval(request.order_id, request.request_id, fault and f"injected {fault}"):
            with tracing.span("paper.broker.submit", _traced(order)):
                receipt = self._broker.submit(order, lose_response=request.inject == api.FAULT_LOST_RESPONSE)
            if request.inject == api.FAULT_CRASH_AFTER_ACCEPT:
                tracing.flush()
                os.kill(os.getpid(), signal.SIGKILL)
            if receipt:
                self._orders.settle(order.order_id, receipt, "the broker replied")
        return api.DispatchOrderResponse(order=self._shown(self._orders.get(request.order_id)))

    async def ReconcileOrder(self, request: api.ReconcileOrderRequest, context: Context) -> api.ReconcileOrderResponse:
        order = self._orders.get(request.order_id)
        with tracing.span("paper.reconcile") as attributes:
            receipt = self._broker.look_up(order.effect_id)
            note = "reconcile found the receipt" if receipt else "the broker could not confirm it"
            order = self._orders.settle(order.order_id, receipt, note)
            attributes.update(_traced(order))
        return api.ReconcileOrderResponse(order=self._shown(order))

    async def GetOrder(self, request: api.GetOrderRequest, context: Context) -> api.GetOrderResponse:
        order = self._shown(self._orders.get(request.order_id))
        if request.kernel_state:
            order.source.CopyFrom(await asyncio.to_thread(check_source, order.claim, request.kernel_state))
        return api.GetOrderResponse(order=order)

    async def ListOrders(
        self, request: api.ListOrdersRequest, context: Context
    ) -> AsyncIterator[api.ListOrdersResponse]:
        for batch in batched(map(self._shown, self._orders.all())):
            yield api.ListOrdersResponse(orders=batch)

    async def Stop(self, request: api.StopRequest, context: Context) -> api.StopResponse:
        self._leave()
        return api.StopResponse(pid=os.getpid())

    def _shown(self, order: api.Order) -> api.Order:
        order.broker.orders, order.broker.submissions = self._broker.count(order.effect_id)
        return order


def _traced(order: api.Order) -> tracing.Attributes:
    return {
        "paper.order.id": order.order_id,
        "paper.order.status": word(api.OrderStatus, order.status),
        "paper.effect.id": order.effect_id,
        "paper.source.attempt_id": order.source.attempt_id,
    }
