"""One attempt's stream to the tool host, opened on first need."""

import asyncio
from typing import Any

import grpc

from supervisor_kernel.services import Endpoint
from supervisor_proto.runtime import tracing
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.runtime.secrets import Secrets
from supervisor_proto.runtime.tasks import Outbox
from supervisor_proto.v1.tool_host_pb2 import UseToolsRequest, UseToolsResponse, Workspace
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceStub

_CLOSE_TIMEOUT_S = 10


class ToolStream:
    def __init__(self, host: Endpoint, workspace: Workspace, secrets: Secrets) -> None:
        self._host, self._secrets = host, secrets
        self._outbox: Outbox[UseToolsRequest] = Outbox()
        self._outbox.send(UseToolsRequest(workspace=workspace))
        self._waiting: dict[str, asyncio.Future[UseToolsResponse]] = {}
        self._reader: asyncio.Task[None] | None = None

    async def request(self, request: UseToolsRequest) -> UseToolsResponse:
        effect_id = request.plan.effect_id or request.perform.effect_id
        if self._outbox.closed:
            return UseToolsResponse(effect_id=effect_id, text="It was not run, because the turn had ended.")
        self._reader = self._reader or asyncio.create_task(self._read())
        response = self._waiting[effect_id] = asyncio.Future[UseToolsResponse]()
        self._outbox.send(request)
        either: list[asyncio.Future[Any]] = [response, self._reader]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not response.done():
            raise ServiceLost("The tool host died in mid-turn.")
        return self._secrets.redact_message(response.result())

    async def close(self) -> bool:
        """Have the host stop and report. False if it may still be at work, so that the disk proves nothing yet."""
        self._outbox.close()
        if not self._reader:
            return True
        finished, _ = await asyncio.wait([self._reader], timeout=_CLOSE_TIMEOUT_S)
        if finished:
            return True
        self._reader.cancel()
        return await self._host.kill_if_frozen()

    async def _read(self) -> None:
        call = ToolHostServiceStub(self._host.channel).UseTools(aiter(self._outbox), metadata=tracing.metadata())
        try:
            async for response in call:
                self._waiting.pop(response.effect_id).set_result(response)
        except grpc.RpcError:
            await self._host.kill_if_frozen()
        finally:
            call.cancel()
