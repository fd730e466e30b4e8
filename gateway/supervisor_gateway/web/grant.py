"""What `agent-supervisor review` hands the server: an environment to act with, and perhaps a public address.

Both arrive over a socket in the state file's private folder, and are kept in memory only. So a server that was started
by `serve` or `view`, or that has restarted, holds no key and can do nothing.
"""

import asyncio
from contextlib import ExitStack

from supervisor_gateway.web.replies import ActFailed
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.settings.web_address import public_origin
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.web_pb2 import EnableActsRequest, EnableActsResponse
from supervisor_proto.v1.web_pb2_grpc import WebServiceServicer


class Grant(WebServiceServicer):
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._environment: Environment | None = None
        self.public_origin = ""

    async def EnableActs(self, request: EnableActsRequest, context: Context) -> EnableActsResponse:
        if request.public_url:
            self.public_origin = public_origin(request.public_url)
            self._stay_up()
        self._environment = request.environment
        return EnableActsResponse()

    @property
    def is_given(self) -> bool:
        return self._environment is not None

    def environment(self) -> Environment:
        if self._environment is None:
            message = "This server has no environment to act with. Run `agent-supervisor review`, and try again."
            raise ActFailed(message, way_out="review")
        return self._environment

    def _stay_up(self) -> None:
        """Nobody can start the server again from a phone."""
        staying = ExitStack()
        staying.enter_context(self._activity.holding("public_url"))
        asyncio.get_running_loop().call_later(limits.PUBLIC_STAY_MS / 1000, staying.close)
