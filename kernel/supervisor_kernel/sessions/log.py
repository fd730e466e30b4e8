"""Each session's log of all that was said and done. Live clients and later readers both follow it by cursor."""

import re

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_proto.runtime import limits
from supervisor_proto.v1.common_pb2 import Claim
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.records_pb2 import Attempt, Effect, LogEntry


def topic(session: str) -> str:
    return f"session {session}"


def append(tx: Tx, session: str, attempt_id: str, entry: LogEntry) -> None:
    entry.at_ms, entry.attempt_id = tx.now_ms, attempt_id
    tx.execute("INSERT INTO log_entries VALUES (NULL, ?, ?, ?)", session, attempt_id, entry.SerializeToString())
    tx.topics.add(topic(session))


def add_notice(tx: Tx, attempt: Attempt, text: str) -> None:
    append(tx, attempt.session, attempt.attempt_id, LogEntry(notice=text))


def announce(tx: Tx, session: str, event: Event) -> None:
    """Add an event about something in this session to the kernel-wide event log."""
    event.task = tx.value("SELECT parent FROM sessions WHERE name = ?", session) or session
    event.lane = session
    events.append(tx, event)


def page_of_session(db: Reader, session: str, after: int) -> list[LogEntry]:
    return _page(db, "session", session, after)


def page_of_attempt(db: Reader, attempt_id: str, after: int) -> list[LogEntry]:
    return _page(db, "attempt_id", attempt_id, after)


def latest_claims(db: Reader, attempt_id: str) -> list[Claim]:
    pages = db.pages(LogEntry, "log_entries", "cursor", attempt_id=attempt_id)
    claims = {entry.claim.call_id: entry.claim for page in pages for entry in page if entry.HasField("claim")}
    return list(claims.values())


def text_said(db: Reader, attempt_id: str) -> str:
    """All that the agent said, with a line break wherever it did something else."""
    pages = db.pages(LogEntry, "log_entries", "cursor", attempt_id=attempt_id)
    return re.sub(r"\n{2,}", "\n", "".join(entry.text or "\n" for page in pages for entry in page)).strip()


def _page(db: Reader, column: str, value: str, after: int) -> list[LogEntry]:
    sql = f"SELECT cursor, body FROM log_entries WHERE {column} = ? AND cursor > ? ORDER BY cursor"
    entries: list[LogEntry] = []
    size = 0
    for cursor, entry in db.page(LogEntry, sql, value, after).items():
        entry.cursor = cursor
        if entry.HasField("effect"):
            _fill_in(db, entry.effect)
        size += entry.ByteSize()
        if entries and size > limits.BATCH_BYTES:
            break
        entries.append(entry)
    return entries


def _fill_in(db: Reader, effect: Effect) -> None:
    """An effect's entries leave out its arguments and result, which can be large and are in the journal already."""
    if current := db.load(Effect, "SELECT body FROM effects WHERE effect_id = ?", effect.effect_id):
        effect.arguments = current.arguments
        if effect.ended_ms:
            effect.result = current.result
