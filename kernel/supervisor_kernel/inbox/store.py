"""The inbox, read from the records of its causes."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.events import store as events
from supervisor_kernel.inbox import rules
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops import store as stops
from supervisor_proto.runtime import board
from supervisor_proto.runtime.errors import AmbiguousId, NotFound
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.inbox_pb2 import InboxItem
from supervisor_proto.v1.records_pb2 import Effect


def items(db: Reader, unless: tuple[str, ...] = ("acknowledged",)) -> list[InboxItem]:
    with db.snapshot():
        stuck = [lane for lane in lanes.live(db) if lane.state in board.STUCK]
        unknown = [each for page in effects.pages(db, pending=True) for each in page]
        found = [
            *map(rules.of_job, jobs.in_inbox(db)),
            *map(rules.of_lane, [*lanes.in_inbox(db), *stuck]),
            *(rules.of_approval(each) for page in approvals.pages(db, pending=True) for each in page),
            *(rules.of_effect(each) for each in unknown if _needs_settling(db, each)),
            *map(rules.of_stop, stops.in_inbox(db)),
        ]
        sql = "SELECT 1 FROM inbox_marks WHERE mark = ? AND item_id = ? AND since_ms = ?"
        found = [each for each in found if not any(db.value(sql, mark, each.item_id, each.since_ms) for mark in unless)]
    return sorted(found, key=lambda item: item.since_ms)


def acknowledge(tx: Tx, request_id: str, wanted: str) -> InboxItem:
    is_retry = not tx.first_time(request_id, "acknowledge", wanted)
    matches = [item for item in items(tx) if wanted and (item.item_id.startswith(wanted) or item.lane == wanted)]
    if is_retry:
        return InboxItem(item_id=wanted)
    if not matches:
        raise NotFound(f"The inbox has no item {one_line(wanted)!r}. See `agent-supervisor inbox`.")
    if len(matches) > 1:
        raise AmbiguousId(f"More than one item fits {wanted!r}: {matches[0].item_id[:8]} and {matches[1].item_id[:8]}.")
    (item,) = matches
    if item.kind == "lane" and (run := lanes.find_run(tx, item.item_id)) and run.ended_ms:
        lanes.acknowledge_run(tx, run)
    else:
        _mark(tx, item, "acknowledged")
        events.append(
            tx, Event(kind="ack", subject=item.item_id, task=item.task, lane=item.lane, to_status="acknowledged")
        )
    return item


def not_yet_notified(db: Reader) -> list[InboxItem]:
    return items(db, unless=("acknowledged", "notified")) if notify_command(db) else []


def mark_notified(tx: Tx, item: InboxItem) -> None:
    _mark(tx, item, "notified")


def notify_command(db: Reader) -> str:
    return db.value("SELECT value FROM settings WHERE name = 'notify'") or ""


def set_notify_command(tx: Tx, command: str) -> None:
    tx.execute("REPLACE INTO settings VALUES ('notify', ?)", command)
    events.append(tx, Event(kind="kernel", to_status="notify_set" if command else "notify_cleared"))


def _needs_settling(db: Reader, effect: Effect) -> bool:
    """Nothing hangs on whether a read happened, or a job's check, which is run again when the job is resumed."""
    if effect.status != effect_rules.OUTCOME_UNKNOWN or effect.kind not in effect_rules.MUTATING:
        return False
    return not (effect.tool == "check" and sessions.get_session(db, effect.session).job_id)


def _mark(tx: Tx, item: InboxItem, mark: str) -> None:
    tx.execute("REPLACE INTO inbox_marks VALUES (?, ?, ?)", item.item_id, item.since_ms, mark)
