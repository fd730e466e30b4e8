"""Asking the Observer what live lanes are doing, and timing their silences."""

import asyncio
import logging
from copy import copy
from dataclasses import dataclass, replace

from supervisor_kernel.db.database import Database, awake_ms
from supervisor_kernel.hosts.services import Service
from supervisor_kernel.lanes import rules, store
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.v1.lanes_pb2 import Lane, SilenceBudgets
from supervisor_proto.v1.observer_pb2 import LaneObservation, ObserveLanesRequest, ObserveLanesResponse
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
    # Until then the record is right, if the same is seen and the lane keeps these budgets.
    settled_until_ms: float = 0
    budgets: SilenceBudgets | None = None


@dataclass(frozen=True)
class _Survey:
    """The last look at all lanes together. A quiet fleet is asked the same again, and gives the same answer."""

    request: ObserveLanesRequest
    answer: ObserveLanesResponse
    record_changed: asyncio.Event
    settled_until_ms: float

    def holds_at(self, at_ms: int) -> bool:
        return at_ms < self.settled_until_ms and not self.record_changed.is_set()


class Watching:
    """Looks are kept in memory. One is written only when it changes a lane's state, or finds its files."""

    def __init__(self, db: Database, observer: Service) -> None:
        self._db = db
        self._observer = observer
        self._looks: dict[str, _Look] = {}
        self._looked_awake_ms = 0
        self._survey: _Survey | None = None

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
        survey, began_ms = self._survey, awake_ms()
        if survey and survey.holds_at(began_ms) and await self._observe(survey.request) == survey.answer:
            self._looked_awake_ms = began_ms
        else:
            await self._look_at_each()

    async def _observe(self, request: ObserveLanesRequest) -> ObserveLanesResponse:
        return await self._observer.call(
            lambda channel: ObserverServiceStub(channel).ObserveLanes(request, timeout=_OBSERVE_TIMEOUT_S)
        )

    async def _look_at_each(self) -> None:
        record_changed = self._db.next_change(store.RECORDS_TOPIC)
        if not (lanes := store.live(self._db.read)):
            return
        request = ObserveLanesRequest(lanes=[lane.watch for lane in lanes])
        began_ms = awake_ms()
        answer = await self._observe(request)
        looks, changed = {}, []
        for lane, seen in zip(lanes, answer.lanes, strict=True):
            last = self._looks.get(lane.run_id) or _Look(lane.seen, lane.progress_awake_ms)
            if began_ms < last.settled_until_ms and seen == last.seen and lane.budgets == last.budgets:
                looks[lane.run_id] = last
                continue
            looks[lane.run_id], needs_recording = _compare(lane, last, seen, began_ms)
            if needs_recording:
                changed.append(lane)
        self._looks, self._looked_awake_ms = looks, began_ms
        self._survey = _Survey(request, answer, record_changed, min(look.settled_until_ms for look in looks.values()))
        await asyncio.gather(*(self._record(lane, Lane()) for lane in changed))

    async def _record(self, lane: Lane, facts: Lane) -> None:
        if look := self._looks.get(lane.run_id):
            facts.MergeFrom(Lane(seen=look.seen, progress_awake_ms=look.progress_awake_ms))
        await self._db.write(store.reassess, lane.run_id, facts, self._looked_awake_ms)


def _compare(lane: Lane, last: _Look, seen: LaneObservation, began_ms: int) -> tuple[_Look, bool]:
    """The new look at a lane, and whether it differs from the record in a way that must be written."""
    recorded = (lane.state, lane.seen.transcript_path, lane.seen.launcher_cli_pid)
    is_silent = seen.source and (seen.source, seen.progress) == (last.seen.source, last.seen.progress)
    lane.seen.CopyFrom(seen)
    lane.progress_awake_ms = last.progress_awake_ms if is_silent else awake_ms()
    budgets = rules.budgets_of(lane, SilenceBudgets())
    state = rules.while_alive(lane, began_ms, budgets).state
    needs_recording = (state, seen.transcript_path, seen.launcher_cli_pid) != recorded

    # Copies, since a part of a message would keep the whole of it alive.
    look = _Look(copy(seen), lane.progress_awake_ms)
    if is_silent and not needs_recording:
        until_ms = rules.next_budget_ends_ms(lane, began_ms, budgets)
        look = replace(look, settled_until_ms=until_ms, budgets=copy(lane.budgets))
    return look, needs_recording
