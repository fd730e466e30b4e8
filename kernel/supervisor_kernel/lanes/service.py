import asyncio
import re
from collections.abc import AsyncIterator

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.lanes import rules, store, turn_lanes
from supervisor_kernel.lanes.exits import Exits
from supervisor_kernel.lanes.waiting import Waiter
from supervisor_kernel.lanes.watching import Watching
from supervisor_proto.runtime.errors import Busy, InvalidArgument
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.paths import StatePaths, check_fleet_name
from supervisor_proto.v1 import lanes_pb2 as api
from supervisor_proto.v1.lanes_pb2_grpc import LaneServiceServicer

_RUNS = 100
_GIVEN_BY_THE_WRAPPER = range(1, 20)


class LaneService(LaneServiceServicer):
    def __init__(self, db: Database, paths: StatePaths, exits: Exits, watching: Watching) -> None:
        self._db = db
        self._paths, self._exits, self._watching = paths, exits, watching
        self._retention = board.kernel_retention()

    async def AdmitLane(self, request: api.AdmitLaneRequest, context: Context) -> api.AdmitLaneResponse:
        given = request.lane.ListFields()
        lane = api.Lane(**{field.name: value for field, value in given if field.number in _GIVEN_BY_THE_WRAPPER})
        self._paths.task_folder(lane.task)
        check_fleet_name(lane.lane, "lane")
        if not re.fullmatch(r"[A-Za-z0-9-]{8,64}", lane.run_id) or not (lane.worker.pid and lane.wrapper.pid):
            raise InvalidArgument("A lane needs a worker, a wrapper, and a run id of 8 to 64 letters and digits.")

        async def admit() -> api.Lane | Busy:
            await self._exits.settled()
            admitted = await self._db.write(store.admit, lane, request.capacity)
            if isinstance(admitted, api.Lane):
                self._exits.watch(admitted)
            return admitted

        # A caller that dies now must not leave a run on record that nobody watches.
        if isinstance(outcome := await asyncio.shield(admit()), Busy):
            raise outcome
        return api.AdmitLaneResponse(lane=outcome)

    async def GetBoard(self, request: api.GetBoardRequest, context: Context) -> api.GetBoardResponse:
        await self._exits.settled()
        db = self._db.read
        with db.snapshot():
            lanes = self._board(request.task, request.view, request.budgets, request.retention)
            return api.GetBoardResponse(lanes=lanes, at_ms=now_ms(), cursor=store.last_seq(db))

    async def ListTasks(self, request: api.ListTasksRequest, context: Context) -> api.ListTasksResponse:
        return api.ListTasksResponse(tasks=store.tasks(self._db.read, self._cold_ms()))

    async def ListRuns(self, request: api.ListRunsRequest, context: Context) -> api.ListRunsResponse:
        await self._exits.settled()
        runs = store.runs(self._db.read, request.task, request.lane, request.limit or _RUNS)
        return api.ListRunsResponse(runs=[self._shown(run, api.SilenceBudgets()) for run in runs])

    async def Advise(self, request: api.AdviseRequest, context: Context) -> api.AdviseResponse:
        await self._exits.settled()

        def lanes() -> list[api.Lane]:
            return self._board(request.task, api.BOARD_VIEW_UNSPECIFIED, request.budgets, api.Retention())

        waiter = Waiter(self._db.read, api.WaitRequest(task=request.task), lanes, self._cold_ms())
        return api.AdviseResponse(advice=_stamped(waiter.last_look(self._db.read, standing=True)))

    async def Wait(self, request: api.WaitRequest, context: Context) -> AsyncIterator[api.WaitResponse]:
        def lanes() -> list[api.Lane]:
            return self._board(request.task, api.BOARD_VIEW_ALL, api.SilenceBudgets(), api.Retention())

        await self._exits.settled()
        if request.budgets.ListFields():
            live = [lane for lane in store.live(self._db.read) if request.task in ("", lane.task)]
            waited_for = [lane for lane in live if not request.lanes or lane.lane in request.lanes]
            await self._watching.set_budgets(waited_for, request.budgets)
        waiter = Waiter(self._db.read, request, lanes, self._cold_ms())
        yield api.WaitResponse()
        try:
            async with asyncio.timeout((request.deadline_ms - now_ms()) / 1000):
                advice = await self._db.until(store.topic(request.task), waiter.look)
        except TimeoutError:
            advice = waiter.last_look(self._db.read)
        yield api.WaitResponse(advice=_stamped(advice))

    async def MarkReported(self, request: api.MarkReportedRequest, context: Context) -> api.MarkReportedResponse:
        await self._db.write(store.mark_reported, request.task, request.lanes, min(request.cursor, 2**62))
        return api.MarkReportedResponse()

    async def Acknowledge(self, request: api.AcknowledgeRequest, context: Context) -> api.AcknowledgeResponse:
        await self._exits.settled()
        return api.AcknowledgeResponse(lanes=await self._db.write(store.acknowledge, request.task, request.lane))

    async def PermitReap(self, request: api.PermitReapRequest, context: Context) -> api.PermitReapResponse:
        await self._exits.settled()
        lane = self._shown(store.runs(self._db.read, request.task, request.lane, 1)[0], request.budgets)
        launchers = {above.pid for other in store.live(self._db.read) for above in other.watch.ancestors}
        rules.check_reapable(lane, launchers, request.confirmation if request.HasField("confirmation") else None)
        if request.HasField("confirmation"):
            await self._db.write(store.record_reap, lane.run_id)
        return api.PermitReapResponse(lane=lane)

    def _board(
        self, task: str, view: api.BoardView.ValueType, budgets: api.SilenceBudgets, asked: api.Retention
    ) -> list[api.Lane]:
        retention = api.Retention()
        retention.MergeFrom(self._retention)
        retention.MergeFrom(asked)
        kept_ms, everything = retention.cold_after_ms, view == api.BOARD_VIEW_ALL
        if retention.done_expire_ms and not everything:
            kept_ms = min(kept_ms, retention.done_expire_ms)
        lanes = store.latest(self._db.read, task, max(now_ms() - kept_ms, 0))
        return board.in_order([self._shown(lane, budgets) for lane in lanes if everything or not lane.acknowledged])

    def _shown(self, lane: api.Lane, budgets: api.SilenceBudgets) -> api.Lane:
        lane.ClearField("watch")
        if lane.kind == api.LANE_KIND_DISPATCH and not lane.ended_ms:
            self._watching.bring_up_to_date(lane, budgets)
        elif not lane.ended_ms:
            turn_lanes.add_detail(self._db.read, lane, now_ms())
        return lane

    def _cold_ms(self) -> int:
        return now_ms() - self._retention.cold_after_ms


def _stamped(advice: api.Advice) -> api.Advice:
    advice.at_ms = now_ms()
    return advice
