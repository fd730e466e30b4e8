"""Dropping old records. Nothing that is unsettled, or that a person named and kept, is ever dropped."""

import asyncio

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import duration_variable
from supervisor_proto.v1.records_pb2 import Session

_EVERY_S = 86_400
# Small, so that a turn's commit never waits long behind one of these.
_ROWS_PER_COMMIT = 500
_OLD_ROWS = {
    "lanes": "until_ms < ?1 AND NOT in_inbox",
    "verdicts": "at_ms < ?1 AND NOT in_inbox AND NOT wrong",
    "watches": "updated_ms < ?1 AND session != '' AND session NOT IN (SELECT name FROM sessions)",
    "agents": "ended_ms BETWEEN 1 AND ?1",
}


def configured_keep_ms() -> int:
    """Zero means for ever."""
    chosen = duration_variable("AGENT_SUPERVISOR_KEEP")
    return limits.KEEP_MS if chosen is None else chosen


async def prune_for_ever(db: Database, attempts: Attempts, keep_ms: int) -> None:
    while keep_ms:
        before_ms = now_ms() - keep_ms
        # The oldest event is as old as anything can be, so a young record costs one lookup.
        if (db.read.value("SELECT at_ms FROM events ORDER BY seq LIMIT 1") or before_ms) < before_ms:
            await _prune(db, attempts, before_ms)
        await asyncio.sleep(_EVERY_S)


async def _prune(db: Database, attempts: Attempts, before_ms: int) -> None:
    for (job_id,) in db.read.rows("SELECT job_id FROM jobs WHERE until_ms < ? AND NOT has_place", before_ms):
        await db.write(_drop_job, job_id)
    unnamed = "SELECT name FROM sessions WHERE NOT listed AND parent IS NULL AND updated_ms < ?"
    for (name,) in db.read.rows(unnamed, before_ms):
        if dropped := await db.write(_drop_session, name, before_ms):
            await attempts.remove_sandbox(dropped)
    for table, condition in _OLD_ROWS.items():
        while await db.write(_drop_rows, table, condition, before_ms):
            pass
    while await db.write(_drop_events, before_ms):
        pass


def _drop_job(tx: Tx, job_id: str) -> None:
    job = jobs.by_id(tx, job_id)
    is_needed = any(job_id in other.spec.after for other in jobs.since(tx, job.created_ms) if not other.is_cleaned)
    if not is_needed and _is_settled(tx, job.session):
        tx.execute("DELETE FROM jobs WHERE job_id = ?", job_id)
        lifecycle.erase(tx, job.session)


def _drop_session(tx: Tx, name: str, before_ms: int) -> Session | None:
    session = sessions.find_session(tx, name)
    if session and not session.job_id and session.updated_ms < before_ms and _is_settled(tx, name):
        lifecycle.erase(tx, name)
        return session
    return None


def _is_settled(tx: Tx, session: str) -> bool:
    still_open = (
        "SELECT 1 FROM attempts WHERE session = ?1 AND running UNION ALL "
        "SELECT 1 FROM delegations WHERE parent_session = ?1 AND NOT delivered UNION ALL "
        "SELECT 1 FROM verdicts WHERE session = ?1 AND in_inbox"
    )
    unknown = (each for page in effects.pages(tx, session=session, pending=True) for each in page)
    return not tx.value(still_open, session) and not any(each.kind in effect_rules.MUTATING for each in unknown)


def _drop_rows(tx: Tx, table: str, condition: str, before_ms: int) -> bool:
    old = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {_ROWS_PER_COMMIT}"
    return bool(tx.rows(f"DELETE FROM {table} WHERE rowid IN ({old}) RETURNING 1", before_ms))


def _drop_events(tx: Tx, before_ms: int) -> bool:
    """Only from the start of the log, so that a cursor can tell that it has fallen behind."""
    oldest = tx.rows(f"SELECT seq, at_ms FROM events ORDER BY seq LIMIT {_ROWS_PER_COMMIT}")
    first_kept = next((seq for seq, at_ms in oldest if at_ms >= before_ms), oldest[-1][0])
    return bool(tx.rows("DELETE FROM events WHERE seq < ? RETURNING 1", first_kept))
