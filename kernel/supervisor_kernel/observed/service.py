"""The AgentService, and the sweeps that keep the ledger up to date while nobody asks."""

import asyncio
import logging

from supervisor_kernel.db.database import Database, awake_ms, now_ms
from supervisor_kernel.hosts.services import Service
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.observed import store
from supervisor_kernel.observed.history_file import HistoryFile
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1 import agents_pb2 as api
from supervisor_proto.v1.agents_pb2_grpc import AgentServiceServicer
from supervisor_proto.v1.observer_pb2 import CheckReportRequest, ObserverSettings, ObserveTreeRequest, WrappedLane
from supervisor_proto.v1.observer_pb2_grpc import ObserverServiceStub

log = logging.getLogger(__name__)

_OBSERVE_TIMEOUT_S = 60
# The pause grows with the fleet, so that sweeping costs the same share of a core at any size.
_PAUSE_PER_LANE_S = 0.5


class AgentService(AgentServiceServicer):
    def __init__(self, db: Database, paths: StatePaths, observer: Service) -> None:
        self._db = db
        self._observer = observer
        self._file = HistoryFile(db, paths.database.with_name("agents.jsonl"))
        # Held from asking the observer until its answer is recorded, or an older answer could end a newer agent.
        self._turn = asyncio.Lock()
        self._settings: ObserverSettings | None = None
        self._latest = api.ListAgentsResponse()
        self._swept_awake_ms: int | None = None

    async def ListAgents(self, request: api.ListAgentsRequest, context: Context) -> api.ListAgentsResponse:
        oldest_ms = awake_ms() - request.max_age_ms
        async with self._turn:
            if self._swept_awake_ms is None or self._swept_awake_ms <= oldest_ms or request.settings != self._settings:
                self._settings = request.settings
                await self._sweep(thorough=True)
            response = api.ListAgentsResponse(live=self._latest.live, observed_ms=self._latest.observed_ms)
            if request.ended_within_ms:
                since_ms = now_ms() - request.ended_within_ms
                ended = store.ended_since(self._db.read, since_ms, limits.AGENTS_ENDED_LISTED + 1)
                live = {node.id for node in response.live}
                response.ended.extend(node for node in ended[-limits.AGENTS_ENDED_LISTED :] if node.id not in live)
                response.truncated = len(ended) > limits.AGENTS_ENDED_LISTED
        return response

    async def ReportAgent(self, request: api.ReportAgentRequest, context: Context) -> api.ReportAgentResponse:
        async with self._turn:
            check = CheckReportRequest(
                report=request.report, settings=request.settings, known=store.unended(self._db.read)
            )
            checked = await self._observer.call(
                lambda channel: ObserverServiceStub(channel).CheckReport(check, timeout=_OBSERVE_TIMEOUT_S)
            )
            self._settings, self._swept_awake_ms = request.settings, None
            node, recorded = await self._db.write(
                store.record_report, checked.node, is_end=request.report.event == "end"
            )
            await self._file.catch_up()
        return api.ReportAgentResponse(node=node, recorded=recorded)

    async def sweep_for_ever(self) -> None:
        """It is no reason for the kernel to stay."""
        while True:
            await asyncio.sleep(limits.AGENTS_SWEEP_MS / 1000)
            await asyncio.sleep(lanes.count_live(self._db.read) * _PAUSE_PER_LANE_S)
            try:
                if self._settings is None:
                    self._settings = next((lane.watch.settings for lane in lanes.live(self._db.read)), None)
                if self._settings is None:
                    await self.record_ended_lanes()
                else:
                    async with self._turn:
                        await self._sweep(thorough=False)
            except SupervisorError as error:
                log.warning("cannot see which agents are running: %s", error)

    async def record_ended_lanes(self) -> None:
        """Needs no observer."""
        async with self._turn:
            if store.has_unread_lanes(self._db.read):
                await self._db.write(store.record_lanes)
            await self._file.catch_up()

    async def _sweep(self, *, thorough: bool) -> None:
        began_ms, read = awake_ms(), self._db.read
        request = ObserveTreeRequest(settings=self._settings, known=store.unended(read), thorough=thorough)
        request.lanes.extend(
            WrappedLane(task=lane.task, lane=lane.lane, wrapper=lane.wrapper, worker=lane.watch)
            for lane in lanes.live(read)
        )
        answer = await self._observer.call(
            lambda channel: ObserverServiceStub(channel).ObserveTree(request, timeout=_OBSERVE_TIMEOUT_S)
        )
        live = await self._db.write(store.record_sweep, answer.nodes)
        self._latest, self._swept_awake_ms = api.ListAgentsResponse(live=live, observed_ms=answer.observed_ms), began_ms
        await self._file.catch_up()
