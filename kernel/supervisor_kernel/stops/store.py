"""The record of verdicts."""

from collections.abc import Iterator
from statistics import median

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.goals import store as watches
from supervisor_kernel.goals.rules import active_goal
from supervisor_kernel.sessions import log
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops import rules
from supervisor_proto.runtime.records.usage import add_usage, priced
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.judge_pb2 import Judgement, StopCategory
from supervisor_proto.v1.records_pb2 import LogEntry


def record(tx: Tx, draft: api.Verdict, directory: str, attempt_id: str) -> api.Verdict:
    """`draft` has the id, session, stop, goal and judgement. `attempt_id` is set for a session of ours."""
    if known := find_verdict(tx, draft.verdict_id):
        return known
    if attempt_id:
        count_usage(tx, draft.session, draft.judgement)
    watch, own_mode = watches.get(tx, draft.session), watches.stored(tx, draft.session).mode
    stopped = bool(attempt_id) and sessions.was_stopped(tx, sessions.get_attempt(tx, draft.stop.request_id))
    # A check can take minutes, in which a person may have cleared or replaced the goal.
    is_stale = draft.goal != active_goal(watch)
    judgement = Judgement(reason="The goal was changed while the stop was judged.") if is_stale else draft.judgement
    verdict = rules.decide(watch, draft.stop, judgement, stopped_by_person=stopped)
    verdict.verdict_id, verdict.check_effect_id, verdict.at_ms = draft.verdict_id, draft.check_effect_id, tx.now_ms
    # A job answers for its own stops.
    verdict.needs_person &= not (attempt_id and sessions.get_session(tx, draft.session).job_id)
    watch.mode, watch.directory, watch.last_verdict_id = own_mode, directory, verdict.verdict_id
    watches.save(tx, watch)
    tx.execute("UPDATE verdicts SET in_inbox = FALSE WHERE in_inbox AND session = ?", verdict.session)
    _save_verdict(tx, verdict)
    if attempt_id:
        log.append(tx, verdict.session, attempt_id, LogEntry(notice=verdict.reason))
    return verdict


def count_usage(tx: Tx, session_name: str, judgement: Judgement) -> None:
    """Add a model's verdict to what a session of ours has cost. Its prices apply if its own model was the judge."""
    usage = judgement.usage
    if not usage.ListFields():
        return
    session = sessions.get_session(tx, session_name)
    has_prices = session.allowance.HasField("prices") and judgement.model == session.manifest.engine.model
    if has_prices and usage.cost_microusd == usage.estimated_microusd:
        usage.cost_microusd, usage.estimated_microusd = priced(usage, session.allowance.prices), 0
    add_usage(session.judge_usage, usage)
    sessions.save_session(tx, session)


def withdraw(tx: Tx, verdict_id: str) -> api.Verdict:
    verdict = tx.load_by_prefix(api.Verdict, "verdict", verdict_id)
    if verdict.nudged:
        verdict.nudged, verdict.outcome, verdict.nudges = False, api.STOP_OUTCOME_UNDELIVERED, verdict.nudges - 1
        verdict.reason = f"The nudge did not reach the agent. {verdict.judgement.reason}"
        _save_verdict(tx, verdict)
        if (watch := watches.stored(tx, verdict.session)).last_verdict_id == verdict.verdict_id and watch.nudged:
            watch.nudged.pop()
            watch.last_reason = verdict.reason
            watches.save(tx, watch)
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
    usage, waits_ms = Usage(), []
    for (body,) in db.rows("SELECT body FROM verdicts WHERE at_ms > ? ORDER BY at_ms DESC", since_ms):
        if (judgement := api.Verdict.FromString(body).judgement).wait_ms:
            add_usage(usage, judgement.usage)
            waits_ms.append(judgement.wait_ms)
    return api.GetJudgeStatusResponse(
        model_calls=len(waits_ms),
        usage=usage,
        median_wait_ms=round(median(waits_ms)) if waits_ms else 0,
        default_mode=watches.get(db, watches.DEFAULT).mode,
        stops=stops,
        nudged=nudged,
        needing_person=needing_person,
        failures=failures,
        last_failure=db.load(api.Verdict, last, since_ms),
    )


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
