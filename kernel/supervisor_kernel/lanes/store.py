"""The board: every run of every lane, its transitions, and how far each has been reported."""

from collections.abc import Mapping, Sequence

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.lanes import rules
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Busy, IdReused, LimitExceeded, NotFound, WrongStatus
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import numbers_by_word, word
from supervisor_proto.v1.common_pb2 import TIER_EXTERNAL
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.lanes_pb2 import LANE_KIND_DISPATCH, Lane, LaneState, SilenceBudgets, Transition

# Any change to any run, and not only a transition.
RECORDS_TOPIC = "lane records"

_FOR_EVER = 2**63 - 1
_LIVE = f"latest AND until_ms = {_FOR_EVER} AND kind = {LANE_KIND_DISPATCH}"
_STATES = numbers_by_word(LaneState)


def topic(task: str = "") -> str:
    return f"board {task}"


def find_run(db: Reader, run_id: str) -> Lane | None:
    return db.load(Lane, "SELECT body FROM lanes WHERE run_id = ?", run_id)


def runs(db: Reader, task: str, lane: str, count: int) -> list[Lane]:
    sql = "SELECT body FROM lanes WHERE task = ? AND lane = ? ORDER BY seq DESC LIMIT ?"
    if found := db.load_all(Lane, sql, task, lane, count):
        return found
    raise NotFound(f"Task {one_line(task)!r} has no lane {one_line(lane)!r}. See `switchboard status --all`.")


def live(db: Reader) -> list[Lane]:
    """The dispatched lanes that have not ended."""
    return db.load_all(Lane, f"SELECT body FROM lanes WHERE {_LIVE}")


def count_live(db: Reader) -> int:
    return int(db.value(f"SELECT count(*) FROM lanes WHERE {_LIVE}"))


def latest(db: Reader, task: str, ended_after_ms: int) -> list[Lane]:
    return db.load_all(Lane, f"SELECT body FROM lanes WHERE {_on_board(task)}", task, ended_after_ms)


def in_inbox(db: Reader) -> list[Lane]:
    return db.load_all(Lane, "SELECT body FROM lanes WHERE in_inbox")


def tasks(db: Reader, ended_after_ms: int) -> list[str]:
    return sorted({task for (task,) in db.rows(f"SELECT task FROM lanes WHERE {_on_board('')}", "", ended_after_ms)})


def admit(tx: Tx, lane: Lane, capacity: int) -> Lane | Busy:
    """A refusal is returned and not raised, because it too must be committed."""
    if known := find_run(tx, lane.run_id):
        if (known.task, known.lane, known.worker) != (lane.task, lane.lane, lane.worker):
            raise IdReused(f"The run id {lane.run_id} belongs to another run. Make a new one.")
        return known
    if count_live(tx) >= limits.LIVE_LANES:
        raise LimitExceeded(f"There are {limits.LIVE_LANES:,} live lanes, which is the limit. Wait for some to end.")
    sql = "SELECT body FROM lanes WHERE latest AND task = ? AND lane = ? AND kind = ?"
    before = tx.load(Lane, sql, lane.task, lane.lane, LANE_KIND_DISPATCH)
    live_in_task = tx.value(f"SELECT count(*) FROM lanes WHERE {_LIVE} AND task = ?", lane.task)
    if refused := rules.refusal(lane, before, live_in_task, capacity):
        cause, message = refused
        if tx.first_time(lane.run_id, "refuse"):
            _announce(tx, lane, "refuse", "", cause)
        return Busy(f"Refused ({cause}), and nothing was started. {message}", field=cause)
    lane.kind, lane.tier = LANE_KIND_DISPATCH, TIER_EXTERNAL
    return move(tx, lane, rules.while_alive(lane, 0, lane.budgets))


def move(tx: Tx, lane: Lane, finding: rules.Finding) -> Lane:
    """The one place where a lane's state changes. A run that is new takes its lane's place on the board."""
    before = lane.state
    if not before:
        lane.started_ms = tx.now_ms
        key = (lane.task, lane.lane, lane.kind)
        tx.execute("UPDATE lanes SET latest = FALSE WHERE latest AND task = ? AND lane = ? AND kind = ?", *key)
        row = (lane.run_id, *key, last_seq(tx))
        tx.execute("INSERT INTO lanes VALUES (NULL, ?, ?, ?, ?, TRUE, 0, FALSE, ?, x'')", *row)
    lane.state, lane.reason = finding.state, finding.reason
    lane.state_ms = lane.state_ms if lane.state == before else tx.now_ms
    if finding.exit_code is not None:
        lane.exit_code = finding.exit_code
    if lane.state in board.TERMINAL:
        lane.ended_ms = finding.ended_ms or tx.now_ms
        lane.ClearField("watch")
    _save(tx, lane)
    if lane.state == board.DONE and lane.kind == LANE_KIND_DISPATCH:
        # Running it again has settled its earlier failures.
        tx.execute("UPDATE lanes SET in_inbox = FALSE WHERE in_inbox AND task = ? AND lane = ?", lane.task, lane.lane)
    if lane.state != before:
        detail = "" if finding.exit_code is None else f"exit {finding.exit_code}"
        _announce(tx, lane, "lane", word(LaneState, before), word(LaneState, lane.state), detail)
    return lane


def reassess(tx: Tx, run_id: str, facts: Lane, looked_awake_ms: int) -> Lane:
    """Lay new facts over a live run, and derive its state again."""
    lane = find_run(tx, run_id)
    assert lane
    if lane.state in board.TERMINAL:
        return lane
    if facts.HasField("seen"):
        lane.ClearField("seen")
    lane.MergeFrom(facts)
    return move(tx, lane, rules.while_alive(lane, looked_awake_ms, rules.budgets_of(lane, SilenceBudgets())))


def end(tx: Tx, run_id: str, record: bytes | None) -> Lane:
    lane = find_run(tx, run_id)
    assert lane
    return lane if lane.state in board.TERMINAL else move(tx, lane, rules.once_gone(lane, record))


def record_reap(tx: Tx, run_id: str) -> Lane:
    lane = find_run(tx, run_id)
    assert lane
    if lane.state in board.TERMINAL:
        raise WrongStatus(f"Lane {lane.lane} has just ended, so there is nothing to reap.")
    if not lane.reaped:
        lane.reaped = True
        _save(tx, lane)
        _announce(tx, lane, "reap", "", "confirmed")
    return lane


def acknowledge(tx: Tx, task: str, name: str) -> list[Lane]:
    if name:
        (newest,) = runs(tx, task, name, 1)
    elif not tx.value("SELECT 1 FROM lanes WHERE task = ? LIMIT 1", task):
        raise NotFound(f"There is no task {one_line(task)!r}. See `switchboard status --all`.")
    sql = "SELECT body FROM lanes WHERE task = ?1 AND (?2 = '' OR lane = ?2) AND (in_inbox OR latest) ORDER BY seq"
    ended = [lane for lane in tx.load_all(Lane, sql, task, name) if lane.ended_ms and not lane.acknowledged]
    if name and not ended and not newest.ended_ms:
        raise WrongStatus(f"Lane {name} is {word(LaneState, newest.state)}. Only an ended lane can be acknowledged.")
    for lane in ended:
        acknowledge_run(tx, lane)
    return ended


def acknowledge_run(tx: Tx, lane: Lane) -> None:
    lane.acknowledged = True
    _save(tx, lane)
    _announce(tx, lane, "ack", "", "acknowledged")


def last_seq(db: Reader) -> int:
    return db.value("SELECT max(seq) FROM events") or 0


def first_seq(db: Reader) -> int:
    return db.value("SELECT min(seq) FROM events") or 0


def transitions(db: Reader, task: str, after_seq: int, count: int) -> list[Transition]:
    sql = (
        "SELECT seq, at_ms, task, lane, subject, kind, from_status, to_status FROM events "
        f"WHERE kind IN ('lane', 'refuse') AND {events.of_task(task)} AND seq > ? ORDER BY seq LIMIT ?"
    )
    found = []
    for seq, at_ms, its_task, lane, run_id, kind, before, after in db.rows(sql, task, after_seq, count):
        transition = Transition(seq=seq, at_ms=at_ms, task=its_task, lane=lane, run_id=run_id)
        if kind == "refuse":
            transition.refusal = after
        else:
            transition.from_state, transition.to_state = _STATES.get(before, 0), _STATES[after]
        if transition.to_state in board.TERMINAL and (run := find_run(db, run_id)):
            transition.reaped = run.reaped
            if run.HasField("exit_code"):
                transition.exit_code = run.exit_code
        found.append(transition)
    return found


def reported(db: Reader, task: str) -> Mapping[str, int]:
    return dict(db.rows("SELECT lane, cursor FROM wait_cursors WHERE task = ?", task))


def beginnings(db: Reader, task: str, ended_after_ms: int) -> Mapping[str, int]:
    """For each lane, the cursor just before its latest run."""
    return dict(db.rows(f"SELECT lane, after_seq FROM lanes WHERE {_on_board(task)}", task, ended_after_ms))


def mark_reported(tx: Tx, task: str, lanes: Sequence[str], cursor: int) -> None:
    cursor = min(cursor, last_seq(tx))
    if not lanes:
        tx.execute("DELETE FROM wait_cursors WHERE task = ? AND cursor <= ?", task, cursor)
    sql = "INSERT INTO wait_cursors VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET cursor = max(cursor, excluded.cursor)"
    for lane in lanes or [""]:
        tx.execute(sql, task, lane, cursor)


def _on_board(task: str) -> str:
    return f"latest AND {events.of_task(task)} AND until_ms > ?"


def _save(tx: Tx, lane: Lane) -> None:
    in_inbox = lane.kind == LANE_KIND_DISPATCH and lane.state in board.ENDED_BADLY and not lane.acknowledged
    row = (lane.ended_ms or _FOR_EVER, in_inbox, lane.SerializeToString(), lane.run_id)
    tx.execute("UPDATE lanes SET until_ms = ?, in_inbox = ?, body = ? WHERE run_id = ?", *row)
    tx.topics.add(RECORDS_TOPIC)


def _announce(tx: Tx, lane: Lane, kind: str, before: str, after: str, detail: str = "") -> None:
    event = Event(kind=kind, subject=lane.run_id, task=lane.task, lane=lane.lane, detail=detail)
    event.from_status, event.to_status = before, after
    events.append(tx, event)
    tx.topics |= {topic(), topic(lane.task)}
