"""The board and the event log. All of it is metadata, so none of it needs the token."""

import asyncio
import time

from aiohttp import web

from supervisor_gateway.web import query
from supervisor_gateway.web.long_polls import LongPolls
from supervisor_gateway.web.replies import get_json
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.board_json import (
    Json,
    advice_json,
    event_json,
    lane_json,
    status_json,
    transition_json,
)
from supervisor_proto.v1 import lanes_pb2 as api
from supervisor_proto.v1.inbox_pb2 import ListInboxRequest


class BoardRoutes:
    def __init__(self, client: Client, polls: LongPolls) -> None:
        self._client, self._polls = client, polls

    def routes(self) -> list[web.RouteDef]:
        return [
            get_json("/v1/tasks", self._tasks),
            get_json("/v1/status", self._status),
            get_json("/v1/lane", self._lane),
            get_json("/v1/events", self._events),
            get_json("/v1/advise", self._advise),
            web.get("/v1/wait", self._wait, allow_head=False),
        ]

    def _tasks(self, request: web.Request) -> list[str]:
        return list(self._client.lanes.ListTasks(api.ListTasksRequest()).tasks)

    def _status(self, request: web.Request) -> list[Json]:
        task = query.name(request, "task")
        answer = self._client.board(task)
        if query.number(request, "with_inbox"):
            needed = self._client.inbox.ListInbox(ListInboxRequest(with_lanes=True)).lanes
            # A lane has one place on the board, and its latest run comes last here.
            runs = [run for run in [*needed, *answer.lanes] if task in ("", run.task)]
            latest = {(run.task, run.lane, run.kind): run for run in runs}
            answer = api.GetBoardResponse(lanes=board.in_order(latest.values()), at_ms=answer.at_ms)
        return status_json(answer)

    def _lane(self, request: web.Request) -> Json:
        task, lane = (query.name(request, key, required=True) for key in ("task", "lane"))
        runs = self._client.lanes.ListRuns(api.ListRunsRequest(task=task, lane=lane)).runs
        events = self._client.read_events(task=task, lane=lane, last=limits.HTTP_EVENTS)
        return {
            "task": task,
            "runs": [lane_json(run, _now_ms()) for run in runs],
            "events": [event_json(event) for event in events],
        }

    def _events(self, request: web.Request) -> list[Json]:
        count = query.number(request, "n", least=1, most=limits.HTTP_EVENTS_MAX) or limits.HTTP_EVENTS
        return [event_json(event) for event in self._client.read_events(task=query.name(request, "task"), last=count)]

    def _advise(self, request: web.Request) -> Json:
        asked = api.AdviseRequest(task=query.name(request, "task", required=True), budgets=board.configured_budgets())
        return advice_json(self._client.lanes.Advise(asked).advice)

    async def _wait(self, request: web.Request) -> web.Response:
        asked = api.WaitRequest(
            task=query.name(request, "task"),
            lanes=query.lanes(request),
            cursor=query.number(request, "cursor"),
            mode=api.WAIT_MODE_ANY_TRANSITION,
            budgets=board.configured_budgets(),
            deadline_ms=_now_ms() + query.timeout_ms(request, limits.HTTP_WAIT_MS),
        )
        if not asked.HasField("cursor"):
            asked.cursor = (await asyncio.to_thread(self._client.board, asked.task)).cursor
        # A poll that is cut short keeps its cursor, so the next one misses nothing.
        advice = await self._polls.first(self._client.wait(asked)) or api.Advice(cursor=asked.cursor)
        events = [transition_json(each) for each in advice.transitions]
        return web.json_response({"cursor": advice.cursor, "gap": advice.gap, "events": events})


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
