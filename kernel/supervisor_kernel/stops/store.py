"""Verdicts, and how each session's stops are treated."""

from collections.abc import Iterator

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.sessions import log
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops import rules
from supervisor_proto.runtime.errors import AmbiguousId
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.judge_pb2 import Judgement, StopCategory
from supervisor_proto.v1.records_pb2 import LogEntry

_DEFAULT = ""
# Only an id this long may be shortened. "s1" names a session that is yet to stop, and not the "s10" that has.
_GENERATED_ID_CHARS = 20
_CANDIDATES = 20


def get(db: Reader, session: str) -> api.Watch:
    """With its mode and budget as they take effect."""
    watch = _stored(db, session)
    watch.mode = watch.mode or _stored(db, _DEFAULT).mode or api.WATCH_MODE_ON
    watch.budget = rules.budget(watch)
    return watch


def full_name(db: Reader, prefix: str) -> str:
    if not prefix or _stored(db, prefix).updated_ms or sessions.find_session(db, prefix):
        return prefix
    sql = "SELECT session FROM watches WHERE session > ? AND session < ? AND length(session) >= ? LIMIT 2"
    matches = [name for (name,) in db.rows(sql, prefix, prefix + "\U0010ffff", _GENERATED_ID_CHARS)]
    if len(matches) > 1:
        raise AmbiguousId(f"More than one session starts with {prefix!r}: {' and '.join(matches)}.")
    return matches[0] if matches and len(prefix) < _GENERATED_ID_CHARS else prefix


def has_goal(db: Reader, session: str) -> bool:
    return bool(rules.active_goal(_stored(db, session)).status)


def at_work_in(db: Reader, directory: str, since_ms: int) -> list[api.Watch]:
    sql = (
        "SELECT session FROM watches WHERE updated_ms > ?2 AND directory != '' "
        "AND substr(?1 || '/', 1, length(directory) + 1) = directory || '/' ORDER BY updated_ms DESC LIMIT ?3"
    )
    return [get(db, session) for (session,) in db.rows(sql, directory, since_ms, _CANDIDATES)]


def update(tx: Tx, session: str, request: api.UpdateWatchRequest) -> api.Watch:
    if not tx.first_time(request.request_id, "watch", session):
        return get(tx, session)
    watch = _stored(tx, session)
    watch.runtime = watch.runtime or request.runtime
    change = str(request.WhichOneof("change"))
    if change == "goal":
        watch.ClearField("goal")
        if request.goal.condition or request.goal.check:
            watch.goal.CopyFrom(request.goal)
            watch.goal.status, watch.goal.set_ms = api.GOAL_STATUS_ACTIVE, tx.now_ms
        del watch.nudged[:]
    elif change == "budget":
        watch.chosen_budget = request.budget
        if watch.goal.status == api.GOAL_STATUS_EXHAUSTED:
            watch.goal.status = api.GOAL_STATUS_ACTIVE
    else:
        watch.mode = request.mode
        for other in tx.load_all(api.Watch, "SELECT body FROM watches WHERE session != ''") if not session else []:
            other.ClearField("mode")
            tx.execute("UPDATE watches SET body = ? WHERE session = ?", other.SerializeToString(), other.session)
    _save_watch(tx, watch)
    events.append(tx, Event(kind="stop", subject=session, to_status=f"{change}_set"))
    return get(tx, session)


def record(tx: Tx, draft: api.Verdict, directory: str, attempt_id: str) -> api.Verdict:
    """`draft` has the id, session, stop, goal and judgement. `attempt_id` is set for a session of ours."""
    if known := find_verdict(tx, draft.verdict_id):
        return known
    watch, own_mode = get(tx, draft.session), _stored(tx, draft.session).mode
    stopped = bool(attempt_id) and sessions.was_stopped(tx, sessions.get_attempt(tx, draft.stop.request_id))
    # A check can take minutes, in which a person may have cleared or replaced the goal.
    is_stale = draft.goal != rules.active_goal(watch)
    judgement = Judgement(reason="The goal was changed while the stop was judged.") if is_stale else draft.judgement
    verdict = rules.decide(watch, draft.stop, judgement, stopped_by_person=stopped)
    verdict.verdict_id, verdict.check_effect_id, verdict.at_ms = draft.verdict_id, draft.check_effect_id, tx.now_ms
    # A job answers for its own stops.
    verdict.needs_person &= not (attempt_id and sessions.get_session(tx, draft.session).job_id)
    watch.mode, watch.directory, watch.last_verdict_id = own_mode, directory, verdict.verdict_id
    _save_watch(tx, watch)
    tx.execute("UPDATE verdicts SET in_inbox = FALSE WHERE in_inbox AND session = ?", verdict.session)
    _save_verdict(tx, verdict)
    if attempt_id:
        log.append(tx, verdict.session, attempt_id, LogEntry(notice=verdict.reason))
    return verdict


def withdraw(tx: Tx, verdict_id: str) -> api.Verdict:
    verdict = tx.load_by_prefix(api.Verdict, "verdict", verdict_id)
    if verdict.nudged:
        verdict.nudged, verdict.outcome, verdict.nudges = False, api.STOP_OUTCOME_UNDELIVERED, verdict.nudges - 1
        verdict.reason = f"The nudge did not reach the agent. {verdict.judgement.reason}"
        _save_verdict(tx, verdict)
        if (watch := _stored(tx, verdict.session)).last_verdict_id == verdict.verdict_id and watch.nudged:
            watch.nudged.pop()
            watch.last_reason = verdict.reason
            _save_watch(tx, watch)
    return verdict


def mark(tx: Tx, verdict_id: str, *, wrong: bool) -> api.Verdict:
    verdict = tx.load_by_prefix(api.Verdict, "verdict", verdict_id)
    verdict.wrong = wrong
    _save_verdict(tx, verdict, "marked_wrong" if wrong else "marked_right")
    return verdict


def find_verdict(db: Reader, verdict_id: str) -> api.Verdict | None:
    return db.load(api.Verdict, "SELECT body FROM verdicts WHERE verdict_id = ?", verdict_id)


def verdicts(db: Reader, session: str, last: int, *, only_wrong: bool) -> Iterator[list[api.Verdict]]:
    if not last:
        return db.pages(api.Verdict, "verdicts", session=session, wrong=only_wrong)
    sql = "SELECT body FROM verdicts WHERE ?1 IN ('', session) AND wrong >= ?2 ORDER BY seq DESC LIMIT ?3"
    return ([each] for each in reversed(db.load_all(api.Verdict, sql, session, only_wrong, last)))


def in_inbox(db: Reader) -> list[api.Verdict]:
    return db.load_all(api.Verdict, "SELECT body FROM verdicts WHERE in_inbox")


def summary(db: Reader, since_ms: int) -> api.GetJudgeStatusResponse:
    sql = "SELECT count(*), total(nudged), total(needs_person), total(failed) FROM verdicts WHERE at_ms > ?"
    stops, nudged, needing_person, failures = map(int, db.rows(sql, since_ms)[0])
    last = "SELECT body FROM verdicts WHERE failed AND at_ms > ? ORDER BY at_ms DESC LIMIT 1"
    return api.GetJudgeStatusResponse(
        default_mode=get(db, _DEFAULT).mode,
        stops=stops,
        nudged=nudged,
        needing_person=needing_person,
        failures=failures,
        last_failure=db.load(api.Verdict, last, since_ms),
    )


def forget(tx: Tx, session: str) -> None:
    tx.execute("DELETE FROM watches WHERE session = ?", session)
    tx.execute("DELETE FROM verdicts WHERE session = ?", session)


def _stored(db: Reader, session: str) -> api.Watch:
    return db.load(api.Watch, "SELECT body FROM watches WHERE session = ?", session) or api.Watch(session=session)


def _save_watch(tx: Tx, watch: api.Watch) -> None:
    watch.updated_ms = tx.now_ms
    row = (watch.session, watch.directory, tx.now_ms, watch.SerializeToString())
    tx.execute("REPLACE INTO watches VALUES (?, ?, ?, ?)", *row)


def _save_verdict(tx: Tx, verdict: api.Verdict, status: str = "") -> None:
    flags = (verdict.nudged, bool(verdict.judgement.failure), verdict.needs_person, verdict.needs_person, verdict.wrong)
    tx.execute(
        "INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (verdict_id) "
        "DO UPDATE SET nudged = excluded.nudged, wrong = excluded.wrong, body = excluded.body",
        *(verdict.verdict_id, verdict.session, verdict.at_ms, *flags, verdict.SerializeToString()),
    )
    status = status or ("needs_person" if verdict.needs_person else word(api.StopOutcome, verdict.outcome))
    category = word(StopCategory, verdict.judgement.category)
    events.append(tx, Event(kind="stop", subject=verdict.verdict_id, to_status=status, detail=category))
