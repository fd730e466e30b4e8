"""The one stream to a tool host, and each attempt's share of it."""

import asyncio
from contextlib import suppress

import grpc

from supervisor_kernel.hosts.services import Endpoint
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Outbox
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.tool_host_pb2 import ToolOrder, ToolReply, ToolResult, UseToolsRequest, Workspace
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceStub

_CLOSE_TIMEOUT_S = 10


class ToolStream:
    """It lasts as long as its host. Attempts share it because calls that travel together cost far less."""

    def __init__(self, host: Endpoint) -> None:
        self.host = host
        self.outbox: Outbox[ToolOrder] = Outbox()
        self.users: dict[str, AttemptTools] = {}

    async def carry(self) -> None:
        requests = (UseToolsRequest(orders=orders) async for orders in self.outbox.batches())
        call = ToolHostServiceStub(self.host.channel).UseTools(requests)
        try:
            with suppress(grpc.RpcError):
                async for response in call:
                    for reply in response.replies:
                        self.users[reply.attempt_id].receive(reply)
        finally:
            # A host that cannot be heard must not go on acting.
            await self.host.kill()
            self.outbox.close()
            for user in list(self.users.values()):
                user.receive(ToolReply(closed=True))


class AttemptTools:
    """The host hears of the attempt on first need."""

    def __init__(self, stream: ToolStream, workspace: Workspace, secrets: Secrets) -> None:
        self._stream, self._workspace, self._secrets = stream, workspace, secrets
        self._attempt_id = workspace.attempt_id
        self._waiting: dict[str, asyncio.Future[ToolResult | None]] = {}
        self._closing = False
        self._closed = asyncio.Event()

    async def request(self, order: ToolOrder) -> ToolResult:
        effect_id = order.plan.effect_id or order.perform.effect_id or order.judge.question_id
        if self._closing:
            return ToolResult(effect_id=effect_id, text="It was not run, because the turn had ended.")
        # A message that gRPC refused would end the stream for every attempt.
        if order.ByteSize() > limits.TURN_OUTPUT_BYTES:
            too_long = f"It was not run: its arguments pass {limits.TURN_OUTPUT_BYTES // limits.MIB} MiB."
            return ToolResult(effect_id=effect_id, text=too_long)
        if not (self._closed.is_set() or self._stream.outbox.closed):
            if self._attempt_id not in self._stream.users:
                self._stream.users[self._attempt_id] = self
                self._send(ToolOrder(open=self._workspace))
            order.trace_context.update(tracing.metadata())
            self._send(order)
            if result := await self._waiting.setdefault(effect_id, asyncio.Future()):
                return self._secrets.redact_message(result)
        raise ServiceLost("The tool host died in mid-turn.")

    def receive(self, reply: ToolReply) -> None:
        if reply.closed:
            del self._stream.users[self._attempt_id]
            self._closed.set()
        for effect_id in list(self._waiting) if reply.closed else [reply.result.effect_id]:
            if not (waiting := self._waiting.pop(effect_id)).cancelled():
                waiting.set_result(None if reply.closed else reply.result)

    async def close(self) -> bool:
        """Have the host stop and report. False if it may still be at work, so that the disk proves nothing yet."""
        self._closing = True
        if self._attempt_id not in self._stream.users:
            return True
        self._send(ToolOrder(close=True))
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._closed.wait(), _CLOSE_TIMEOUT_S)
        for waiting in self._waiting.values():
            waiting.cancel()
        return await self._stream.host.kill_if_frozen()

    def _send(self, order: ToolOrder) -> None:
        order.attempt_id = self._attempt_id
        self._stream.outbox.send(order)
