"""The inbox, read from the records of its causes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from google.protobuf import json_format

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.events import store as events
from supervisor_kernel.inbox import rules
from supervisor_kernel.jobs import holds, views
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops import store as stops
from supervisor_proto.runtime.errors import AmbiguousId, NotFound
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.job_status import OWN_TOOLS
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.inbox_pb2 import InboxItem, Messaging
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.lanes_pb2 import Lane
from supervisor_proto.v1.records_pb2 import Effect

# The two ways in which a person is told of items. Each is also the mark that an item gets once it has gone that way.
COMMAND, MESSAGES = "notified", "messaged"


def items(db: Reader, now_ms: int) -> list[InboxItem]:
    with db.snapshot():
        stuck = [lane for lane in lanes.live(db) if lane.state in board.STUCK]
        unknown = [each for page in effects.pages(db, pending=True) for each in page]
        others = [
            *(rules.of_hold(hold) for hold in jobs.holds(db).values() if holds.is_worth_telling(hold, now_ms)),
            *(rules.of_lane(each, was_run_again=not _is_latest(db, each)) for each in lanes.in_inbox(db)),
            *map(rules.of_lane, stuck),
            *(rules.of_approval(each) for page in approvals.pages(db, pending=True) for each in page),
            *(rules.of_effect(each) for each in unknown if _needs_settling(db, each)),
            *map(rules.of_stop, stops.in_inbox(db)),
        ]
        found = [
            *_of_jobs(db),
            *(item for item in others if not _has_mark(db, "acknowledged", item.item_id, item.since_ms)),
        ]
    return sorted(found, key=lambda item: item.since_ms)


def ended_runs_of(db: Reader, listed: list[InboxItem]) -> list[Lane]:
    runs = [lanes.find_run(db, item.item_id) for item in listed if item.kind == "lane"]
    runs += [jobs.lane_of(db, jobs.by_id(db, job_id)) for item in listed for job_id in item.jobs]
    return [run for run in runs if run and run.ended_ms]


def acknowledge(tx: Tx, request_id: str, wanted: str) -> InboxItem:
    if not tx.first_time(request_id, "acknowledge", wanted):
        return InboxItem(item_id=wanted)
    # One job of several that share an item can be named too.
    choices = {item.item_id: item for item in [*items(tx, tx.now_ms), *_of_jobs(tx, grouped=False)]}.values()
    matches = [item for item in choices if wanted and (item.item_id.startswith(wanted) or item.lane == wanted)]
    if not matches:
        raise NotFound(f"The inbox has no item {one_line(wanted)!r}. See `agent-supervisor inbox`.")
    if len(matches) > 1:
        raise AmbiguousId(f"More than one item fits {wanted!r}: {matches[0].item_id[:8]} and {matches[1].item_id[:8]}.")
    (item,) = matches
    run = lanes.find_run(tx, item.item_id) if item.kind == "lane" else None
    if run and run.ended_ms:
        lanes.acknowledge_run(tx, run)
    else:
        _mark(tx, item, "acknowledged")
        events.append(
            tx, Event(kind="ack", subject=item.item_id, task=item.task, lane=item.lane, to_status="acknowledged")
        )
    return item


def not_yet_told(db: Reader, channel: str, now_ms: int) -> list[InboxItem]:
    """An item that only gains another job is not news."""
    is_on = notify_command(db) if channel == COMMAND else messaging(db).urls_file
    found = items(db, now_ms) if is_on else []
    news = [item for item in found if not any(_has_mark(db, channel, *each) for each in _subjects(db, item))]
    return [*news, *filter(None, [_queue_end(db, channel)])]


def mark_told(tx: Tx, channel: str, told: Sequence[InboxItem]) -> None:
    for item in told:
        if item.kind != "queue":
            _mark(tx, item, channel)
        elif hears_queue_end(tx, channel):
            _set(tx, f"{channel} queue", str(item.since_ms))


def notify_command(db: Reader) -> str:
    return _setting(db, "notify")


def set_notify_command(tx: Tx, command: str, *, queue_end: bool) -> None:
    _set(tx, "notify", command)
    _listen_for_queue_end(tx, COMMAND, bool(command) and queue_end)
    events.append(tx, Event(kind="kernel", to_status="notify_set" if command else "notify_cleared"))


def messaging(db: Reader) -> Messaging:
    return json_format.Parse(_setting(db, "messaging") or "{}", Messaging(), ignore_unknown_fields=True)


def set_messaging(tx: Tx, wanted: Messaging) -> None:
    _set(tx, "messaging", json_format.MessageToJson(wanted))
    _listen_for_queue_end(tx, MESSAGES, bool(wanted.urls_file))
    events.append(tx, Event(kind="kernel", to_status="messaging_set" if wanted.urls_file else "messaging_cleared"))


def note_delivery(tx: Tx, failure: str) -> None:
    current = messaging(tx)
    current.failure = failure
    _set(tx, "messaging", json_format.MessageToJson(current))


def hears_queue_end(db: Reader, channel: str) -> bool:
    return bool(_setting(db, f"{channel} queue"))


def _listen_for_queue_end(tx: Tx, channel: str, is_wanted: bool) -> None:
    """The setting is the time up to which the channel has heard of every job. A queue that has begun counts whole."""
    if is_wanted != hears_queue_end(tx, channel):
        begun_ms = [job.created_ms for job in jobs.unfinished(tx) if not rules.has_stopped(job)]
        _set(tx, f"{channel} queue", str(min([tx.now_ms, *begun_ms])) if is_wanted else "")


def _queue_end(db: Reader, channel: str) -> InboxItem | None:
    if not hears_queue_end(db, channel) or not all(map(rules.has_stopped, jobs.unfinished(db))):
        return None
    heard_ms = int(_setting(db, f"{channel} queue"))
    return rules.of_queue(
        [views.shown(db, job) for job in jobs.since(db, heard_ms + 1) if rules.ran_since(job, heard_ms)]
    )


def _setting(db: Reader, name: str) -> str:
    return db.value("SELECT value FROM settings WHERE name = ?", name) or ""


def _set(tx: Tx, name: str, value: str) -> None:
    tx.execute("REPLACE INTO settings VALUES (?, ?)", name, value)


def _of_jobs(db: Reader, *, grouped: bool = True) -> list[InboxItem]:
    by_cause: defaultdict[str, list[Job]] = defaultdict(list)
    for job in jobs.in_inbox(db):
        if not _has_mark(db, "acknowledged", job.job_id, job.status_ms):
            job.next.CopyFrom(views.next_action(job, jobs.handle_of(db, job)))
            by_cause[(grouped and job.cause) or job.job_id].append(job)
    return [rules.of_jobs(group) for group in by_cause.values()]


def _is_latest(db: Reader, run: Lane) -> bool:
    return lanes.runs(db, run.task, run.lane, 1)[0].run_id == run.run_id


def _needs_settling(db: Reader, effect: Effect) -> bool:
    """Nothing hangs on whether a read happened, or one of a job's own commands, which is run again if need be."""
    if effect.status != effect_rules.OUTCOME_UNKNOWN or effect.kind not in effect_rules.MUTATING:
        return False
    return not (effect.tool in OWN_TOOLS and sessions.get_session(db, effect.session).job_id)


def _subjects(db: Reader, item: InboxItem) -> Iterator[tuple[str, int]]:
    """What an item's marks are kept under: each of its jobs, or else itself."""
    for job_id in item.jobs:
        yield job_id, jobs.by_id(db, job_id).status_ms
    if not item.jobs:
        yield item.item_id, item.since_ms


def _has_mark(db: Reader, mark: str, subject: str, since_ms: int) -> bool:
    sql = "SELECT 1 FROM inbox_marks WHERE mark = ? AND item_id = ? AND since_ms = ?"
    return bool(db.value(sql, mark, subject, since_ms))


def _mark(tx: Tx, item: InboxItem, mark: str) -> None:
    for subject, since_ms in list(_subjects(tx, item)):
        tx.execute("REPLACE INTO inbox_marks VALUES (?, ?, ?)", subject, since_ms, mark)
