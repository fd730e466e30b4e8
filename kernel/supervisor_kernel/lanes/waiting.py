"""One waiter's reading of the event log.

A waiter that polled the board would miss a lane that ended and was started again between two looks. So it reads
transitions from the log, by cursor (guarantee 8). Each lane has a cursor of its own, and waiting for one lane uses up
nothing of another's.
"""

from collections.abc import Callable

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.lanes import advice, store
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records import board
from supervisor_proto.v1.lanes_pb2 import Advice, Lane, Transition, WaitMode, WaitRequest


class Waiter:
    def __init__(self, db: Reader, request: WaitRequest, lanes: Callable[[], list[Lane]], cold_ms: int) -> None:
        self._request, self._named = request, set(request.lanes)
        self._lanes_of_task = lanes
        self._cursors: dict[str, int] = {}
        self._found: list[Transition] = []
        self._causes: list[Transition] = []
        self._looked = False
        with db.snapshot():
            end = store.last_seq(db)
            is_in_the_log = store.first_seq(db) - 1 <= request.cursor <= end
            self._gap = request.HasField("cursor") and not is_in_the_log
            if request.HasField("cursor"):
                self._for_the_rest = min(request.cursor, end)
            else:
                self._cursors, self._for_the_rest = self._own_cursors(db, cold_ms, end)
        self._read_to = min([self._for_the_rest, *self._cursors.values()])

    def look(self, db: Reader) -> Advice | None:
        """The advice, if the wait is over."""
        with db.snapshot():
            before = len(self._found)
            is_full = self._read_on(db)
            some_ended = any(each.to_state in board.TERMINAL for each in self._found[before:])
            ends_when_all_have = self._request.mode != WaitMode.WAIT_MODE_ANY_TRANSITION
            may_all_be_over = ends_when_all_have and (some_ended or not self._looked)
            self._looked = True
            if self._causes or self._gap or is_full:
                return self._advice(self._lanes())
            if may_all_be_over and advice.all_terminal(lanes := self._lanes(), self._named):
                return self._advice(lanes)
        return None

    def last_look(self, db: Reader, *, standing: bool = False) -> Advice:
        with db.snapshot():
            self._read_on(db)
            return self._advice(self._lanes(), standing)

    def _lanes(self) -> list[Lane]:
        return [lane for lane in self._lanes_of_task() if not self._named or lane.lane in self._named]

    def _own_cursors(self, db: Reader, cold_ms: int, end: int) -> tuple[dict[str, int], int]:
        """Each known lane's cursor, and the cursor for any other lane.

        A lane that nobody has waited for starts at its latest run. Earlier ones are history, and not news.
        """
        reported = dict(store.reported(db, self._request.task))
        # A wait that named no lane has left its cursor under the empty name.
        whole_task = reported.pop("", None)
        if whole_task is None:
            beginnings = store.beginnings(db, self._request.task, cold_ms)
            cursors, for_the_rest = {**beginnings, **reported}, min(beginnings.values(), default=end)
        else:
            cursors, for_the_rest = {lane: max(at, whole_task) for lane, at in reported.items()}, whole_task
        if self._named:
            return {lane: cursors.get(lane, for_the_rest) for lane in self._named}, end
        return cursors, for_the_rest

    def _read_on(self, db: Reader) -> bool:
        """True if it stopped short, with as much as one answer may hold."""
        while (room := limits.WAIT_TRANSITIONS - len(self._found)) > 0:
            page = store.transitions(db, self._request.task, self._read_to, room)
            news = [
                each
                for each in page
                if (not self._named or each.lane in self._named)
                and each.seq > self._cursors.get(each.lane, self._for_the_rest)
            ]
            self._found += news
            self._causes += [each for each in news if advice.wakes(each, self._request)]
            if len(page) < room:
                self._read_to = store.last_seq(db)
                return False
            self._read_to = page[-1].seq
        return True

    def _advice(self, lanes: list[Lane], standing: bool = False) -> Advice:
        draft = Advice(task=self._request.task, cursor=self._read_to, gap=self._gap, lanes=lanes)
        draft.transitions.extend(self._found)
        return advice.complete(draft, self._causes, self._named, standing=standing)
