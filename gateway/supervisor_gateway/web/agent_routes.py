"""The agents on this machine, and the one route that writes: an agent's word that it has started or ended."""

import asyncio
import json

from aiohttp import web
from google.protobuf.json_format import ParseDict, ParseError

from supervisor_gateway.web.replies import get_json
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.records.agent_tree import forest_json, forest_request
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.agents_pb2 import ListAgentsResponse, ReportAgentRequest
from supervisor_proto.v1.agents_pb2_grpc import AgentServiceStub
from supervisor_proto.v1.observer_pb2 import AgentReport


class AgentRoutes:
    def __init__(self, client: Client) -> None:
        self._agents = client.stub(AgentServiceStub)
        self._asked = forest_request()

    def routes(self) -> list[web.RouteDef]:
        return [get_json("/v1/cli", lambda _: forest_json(self.list_agents())), web.post("/v1/report", self._report)]

    def list_agents(self) -> ListAgentsResponse:
        return self._agents.ListAgents(self._asked)

    async def _report(self, request: web.Request) -> web.Response:
        asked = ReportAgentRequest(report=_parse_report(await request.read()), settings=self._asked.settings)
        try:
            answer = await asyncio.to_thread(self._agents.ReportAgent, asked)
        except NotFound as error:
            raise web.HTTPForbidden(text=str(error)) from None
        return web.json_response({"ok": True, "id": answer.node.id, "recorded": answer.recorded})


def _parse_report(body: bytes) -> AgentReport:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidArgument("The body must be a JSON object, with at least `event`, `id` and `role`.")
    try:
        return ParseDict(fields, AgentReport(), ignore_unknown_fields=True)
    except ParseError as error:
        raise InvalidArgument(one_line(str(error), 300)) from None
