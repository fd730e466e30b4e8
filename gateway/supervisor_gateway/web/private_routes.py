"""What may quote a prompt, an argument, a diff or an agent. It is shown only with the token."""

import asyncio
from typing import cast

from aiohttp import web

from supervisor_gateway.web import query
from supervisor_gateway.web.grant import Grant
from supervisor_gateway.web.guards import Tokens
from supervisor_gateway.web.long_polls import LongPolls
from supervisor_gateway.web.replies import get_json
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.records.lane_output import open_output, output_path
from supervisor_proto.runtime.rpc.connection import Stream
from supervisor_proto.runtime.settings.web_token import Power
from supervisor_proto.v1.inbox_pb2 import ListInboxRequest
from supervisor_proto.v1.lanes_pb2 import ListRunsRequest
from supervisor_proto.v1.sessions_pb2 import ReadLogRequest, ReadLogResponse


class PrivateRoutes:
    def __init__(self, client: Client, polls: LongPolls, tokens: Tokens, grant: Grant) -> None:
        self._client, self._polls, self._tokens, self._grant = client, polls, tokens, grant

    def routes(self) -> list[web.RouteDef]:
        return [
            get_json("/v1/token", self._tokens.for_ticket),
            get_json("/v1/access", self._access),
            get_json("/v1/inbox", self._inbox),
            get_json("/v1/session", self._session),
            get_json("/v1/output", self._output),
            web.get("/v1/log", self._log, allow_head=False),
        ]

    def _access(self, request: web.Request) -> Json:
        self._tokens.require(request)
        return {"may_act": self._tokens.power_of(request) is Power.ACT, "has_environment": self._grant.is_given}

    def _inbox(self, request: web.Request) -> list[Json]:
        hidden = {} if self._tokens.is_given(request) else {"detail": None, "asked": None}
        items = self._client.inbox.ListInbox(ListInboxRequest()).items
        return [to_json(item) | hidden for item in items]

    def _session(self, request: web.Request) -> Json:
        self._tokens.require(request)
        return to_json(self._client.get_session(query.name(request, "session", required=True)))

    def _output(self, request: web.Request) -> Json:
        self._tokens.require(request)
        task, lane = (query.name(request, key, required=True) for key in ("task", "lane"))
        run = self._client.lanes.ListRuns(ListRunsRequest(task=task, lane=lane, limit=1)).runs[0]
        if not output_path(run):
            return {"run_id": run.run_id, "text": None}
        with open_output(run, limits.DRAWER_OUTPUT_BYTES) as file:
            return {"run_id": run.run_id, "text": file.read(limits.DRAWER_OUTPUT_BYTES).decode(errors="replace")}

    async def _log(self, request: web.Request) -> web.Response:
        """One page of it, so that no session is too long to read."""
        self._tokens.require(request)
        session, cursor = query.name(request, "session", required=True), query.number(request, "cursor") or 0
        timeout_ms = query.timeout_ms(request, 0)
        asked = ReadLogRequest(session=session, after_cursor=cursor, follow=timeout_ms > 0)
        pages = cast(Stream[ReadLogResponse], self._client.sessions.ReadLog(asked))
        page = await (self._polls.first(pages, timeout_ms) if asked.follow else asyncio.to_thread(_first, pages))
        entries = [to_json(entry) for entry in page.entries] if page else []
        return web.json_response({"cursor": entries[-1]["cursor"] if entries else cursor, "entries": entries})


def _first(pages: Stream[ReadLogResponse]) -> ReadLogResponse | None:
    try:
        return next(pages, None)
    finally:
        pages.cancel()
