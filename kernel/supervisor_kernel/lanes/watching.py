"""Asking the Observer what live lanes are doing, and timing their silences."""

import asyncio
import logging
from dataclasses import dataclass

from supervisor_kernel.db.database import Database, awake_ms
from supervisor_kernel.hosts.services import Service
from supervisor_kernel.lanes import rules, store
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.v1.lanes_pb2 import Lane, SilenceBudgets
from supervisor_proto.v1.observer_pb2 import LaneObservation, ObserveLanesRequest
from supervisor_proto.v1.observer_pb2_grpc import ObserverServiceStub

log = logging.getLogger(__name__)

_SHORTEST_PERIOD_S = 0.5
# The period grows with the fleet, so that watching costs the same share of a core at any size.
_PERIOD_PER_LANE_S = 0.04
_OBSERVE_TIMEOUT_S = 60
_AFTER_FAULT_S = 5


@dataclass(frozen=True)
class _Look:
    seen: LaneObservation
    progress_awake_ms: int


class Watching:
    """Looks are kept in memory. One is written only when it changes a lane's state, or finds its files."""

    def __init__(self, db: Database, observer: Service) -> None:
        self._db = db
        self._observer = observer
        self._looks: dict[str, _Look] = {}
        self._looked_awake_ms = 0

    async def run(self) -> None:
        while True:
            count = await self._db.until(store.topic(), store.count_live)
            await asyncio.sleep(max(_SHORTEST_PERIOD_S, count * _PERIOD_PER_LANE_S))
            try:
                await self._look()
            except SupervisorError as error:
                log.warning("cannot see what lanes are doing: %s", error)
                await asyncio.sleep(_AFTER_FAULT_S)

    def bring_up_to_date(self, lane: Lane, budgets: SilenceBudgets) -> None:
        """Lay the latest look over a live lane as it was recorded."""
        if look := self._looks.get(lane.run_id):
            lane.seen.CopyFrom(look.seen)
            lane.progress_awake_ms = look.progress_awake_ms
            lane.state, lane.reason, *_ = rules.while_alive(
                lane, self._looked_awake_ms, rules.budgets_of(lane, budgets)
            )
        if lane.seen.source:
            lane.silence_ms = max(awake_ms() - lane.progress_awake_ms, 0)

    async def set_budgets(self, lanes: list[Lane], budgets: SilenceBudgets) -> None:
        def differs(lane: Lane) -> bool:
            return rules.budgets_of(lane, budgets) != rules.budgets_of(lane, SilenceBudgets())

        await asyncio.gather(*(self._record(lane, Lane(budgets=budgets)) for lane in lanes if differs(lane)))

    async def _look(self) -> None:
        if not (lanes := store.live(self._db.read)):
            return
        request = ObserveLanesRequest(lanes=[lane.watch for lane in lanes])
        began_ms = awake_ms()
        answer = await self._observer.call(
            lambda channel: ObserverServiceStub(channel).ObserveLanes(request, timeout=_OBSERVE_TIMEOUT_S)
        )
        looks, changed = {}, []
        for lane, seen in zip(lanes, answer.lanes, strict=True):
            last = self._looks.get(lane.run_id) or _Look(lane.seen, lane.progress_awake_ms)
            is_silent = last.seen.source and (seen.source, seen.progress) == (last.seen.source, last.seen.progress)
            look = looks[lane.run_id] = _Look(seen, last.progress_awake_ms if is_silent else awake_ms())
            recorded = (lane.state, lane.seen.transcript_path, lane.seen.launcher_cli_pid)
            lane.seen.CopyFrom(seen)
            lane.progress_awake_ms = look.progress_awake_ms
            state = rules.while_alive(lane, began_ms, rules.budgets_of(lane, SilenceBudgets())).state
            if (state, seen.transcript_path, seen.launcher_cli_pid) != recorded:
                changed.append(lane)
        self._looks, self._looked_awake_ms = looks, began_ms
        await asyncio.gather(*(self._record(lane, Lane()) for lane in changed))

    async def _record(self, lane: Lane, facts: Lane) -> None:
        if look := self._looks.get(lane.run_id):
            facts.MergeFrom(Lane(seen=look.seen, progress_awake_ms=look.progress_awake_ms))
        await self._db.write(store.reassess, lane.run_id, facts, self._looked_awake_ms)
