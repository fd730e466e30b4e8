"""Whether the server is well, and why it has not left."""

import asyncio
import os
import time
import uuid

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from supervisor_gateway.web import assets
from supervisor_gateway.web.agent_routes import AgentRoutes
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import SupervisorError, VersionMismatch
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.version import __version__

_PATH = "/v1/health"
_LOOK_EVERY_S = 15
_LOOKS_PER_GRACE = 4


class Health:
    def __init__(self, client: Client, agents: AgentRoutes, activity: Activity) -> None:
        self._client, self._agents, self._activity = client, agents, activity
        self._started_s = time.monotonic()
        self._identity = {"version": __version__, "build": assets.build(), "boot_id": uuid.uuid4().hex}
        self._state = None if client.paths.is_default else str(client.paths.database)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(_PATH, self._health, allow_head=False)]

    def counting_viewers(self) -> Middleware:
        @web.middleware
        async def count(request: web.Request, handler: Handler) -> web.StreamResponse:
            # A monitor must not keep the server alive by asking whether it is.
            if request.path == _PATH or request.method == "HEAD":
                return await handler(request)
            with self._activity.holding("viewer"):
                return await handler(request)

        return count

    async def stay_while_the_fleet_is_busy(self) -> None:
        pause_s = min(self._activity.idle_ms / 1000 / _LOOKS_PER_GRACE or _LOOK_EVERY_S, _LOOK_EVERY_S)

        async def until(*, busy: bool) -> None:
            while True:
                if bool((await asyncio.to_thread(self._look))["busy_reasons"]) == busy:
                    return
                await asyncio.sleep(pause_s)

        while True:
            with self._activity.holding("fleet"):
                await until(busy=False)
            await until(busy=True)

    async def _health(self, request: web.Request) -> web.Response:
        seen = await asyncio.to_thread(self._look)
        if self._activity.reasons["viewer"]:
            seen["busy_reasons"].append("viewer")
        process = {"pid": os.getpid(), "uptime_s": round(time.monotonic() - self._started_s, 1), "state": self._state}
        return web.json_response(seen | {"busy": bool(seen["busy_reasons"])} | self._identity | process)

    def _look(self) -> Json:
        try:
            answer, agents = self._client.board(), self._agents.list_agents()
        except VersionMismatch:
            raise  # It ends the server. After an upgrade it would otherwise keep the port, and never be of use.
        except SupervisorError as error:
            # What cannot be seen may be running.
            return {"ok": False, "error": str(error), "cursor": None, "busy_reasons": ["unknown"]}
        found = {"active_lanes": any(lane.state not in board.TERMINAL for lane in answer.lanes), "cli": agents.live}
        return {
            "ok": True,
            "error": None,
            "cursor": answer.cursor,
            "busy_reasons": [key for key in found if found[key]],
        }
