"""Sessions, their messages and their attempts, and the fence that guards every write made for an attempt.

Guarantee 3, fenced: an engine that was given up on may only have been slow, and can wake up and carry on. Killing it is
not enough, since it may be on another machine. So each attempt has a generation and a lease, and every write for an
attempt first calls `fenced`, in the same transaction. A check before the transaction could be overtaken.
"""

from collections.abc import Iterator, Sequence

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.sessions import log, rules
from supervisor_proto.runtime.errors import Fenced, NotFound
from supervisor_proto.runtime.records.usage import add_usage
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import AgentIdentity, Message
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.git_pb2 import GitBaseline
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_RUNNING, Attempt, LogEntry, Session


def attempt_topic(attempt_id: str) -> str:
    return f"attempt {attempt_id}"


def find_session(db: Reader, name: str) -> Session | None:
    return db.load(Session, "SELECT body FROM sessions WHERE name = ?", name)


def get_session(db: Reader, name: str) -> Session:
    if session := find_session(db, name):
        return session
    raise NotFound(f"There is no session named {one_line(name)!r}. See `agent-supervisor session list --all`.")


def list_sessions(db: Reader, *, all: bool) -> list[Session]:
    return db.load_all(Session, "SELECT body FROM sessions WHERE listed OR ? ORDER BY updated_ms DESC, rowid DESC", all)


def with_children(db: Reader, name: str) -> list[Session]:
    return db.load_all(Session, "SELECT body FROM sessions WHERE name = ?1 OR parent = ?1", name)


def create_session(tx: Tx, session: Session) -> bool:
    """False if the name is taken."""
    if find_session(tx, session.name):
        return False
    session.created_ms = session.updated_ms = tx.now_ms
    listed = not (session.ephemeral or session.parent or session.job_id)
    row = (session.name, session.parent or None, listed, tx.now_ms, session.SerializeToString())
    tx.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", *row)
    log.announce(tx, session.name, Event(kind="session", subject=session.name, to_status="created"))
    return True


def save_session(tx: Tx, session: Session) -> None:
    session.updated_ms = tx.now_ms
    sql = "UPDATE sessions SET updated_ms = ?, body = ? WHERE name = ?"
    tx.execute(sql, tx.now_ms, session.SerializeToString(), session.name)


def remove_session(tx: Tx, name: str) -> None:
    log.announce(tx, name, Event(kind="session", subject=name, to_status="deleted"))
    tx.execute("DELETE FROM sessions WHERE name = ?", name)
    tx.topics.add(log.topic(name))


def append_messages(tx: Tx, session: Session, messages: Sequence[Message]) -> None:
    """The caller saves the session."""
    for message in messages:
        row = (session.name, session.message_count, message.SerializeToString())
        tx.execute("INSERT INTO messages VALUES (?, ?, ?)", *row)
        session.message_count += 1


def message_pages(db: Reader, session: str) -> Iterator[list[Message]]:
    return db.pages(Message, "messages", "position", session=session)


def find_attempt(db: Reader, attempt_id: str) -> Attempt | None:
    return db.load(Attempt, "SELECT body FROM attempts WHERE attempt_id = ?", attempt_id)


def get_attempt(db: Reader, id_or_prefix: str) -> Attempt:
    return db.load_by_prefix(Attempt, "attempt", id_or_prefix)


def attempt_pages(db: Reader, session: str) -> Iterator[list[Attempt]]:
    return db.pages(Attempt, "attempts", "generation", session=session)


def attempts_after(db: Reader, session: str, generation: int) -> list[Attempt]:
    sql = "SELECT body FROM attempts WHERE session = ? AND generation > ? ORDER BY generation"
    return db.load_all(Attempt, sql, session, generation)


def was_stopped(db: Reader, first_of_turn: Attempt) -> bool:
    return get_session(db, first_of_turn.session).stopped_generation >= first_of_turn.generation


def running_attempts(db: Reader) -> list[Attempt]:
    return db.load_all(Attempt, "SELECT body FROM attempts WHERE running")


def insert_attempt(tx: Tx, attempt: Attempt, baseline: GitBaseline, lease_ms: int | None) -> None:
    expires_ms = None if lease_ms is None else tx.lease_clock_ms + lease_ms
    row = (attempt.attempt_id, attempt.session, attempt.generation, expires_ms, attempt.SerializeToString())
    tx.execute("INSERT INTO attempts VALUES (?, ?, ?, TRUE, ?, ?)", *row)
    tx.execute("INSERT INTO baselines VALUES (?, ?)", attempt.attempt_id, baseline.SerializeToString())
    publish_attempt(tx, attempt, "", "running")


def save_attempt(tx: Tx, attempt: Attempt) -> None:
    running = attempt.status == ATTEMPT_STATUS_RUNNING
    sql = "UPDATE attempts SET running = ?, body = ? WHERE attempt_id = ?"
    tx.execute(sql, running, attempt.SerializeToString(), attempt.attempt_id)
    if not running:
        tx.execute("DELETE FROM baselines WHERE attempt_id = ?", attempt.attempt_id)
    tx.topics.add(attempt_topic(attempt.attempt_id))


def publish_attempt(tx: Tx, attempt: Attempt, from_status: str, to_status: str) -> None:
    log.append(tx, attempt.session, attempt.attempt_id, LogEntry(attempt=attempt))
    event = Event(kind="attempt", subject=attempt.attempt_id, from_status=from_status, to_status=to_status)
    event.detail = one_line(attempt.agent.name)
    log.announce(tx, attempt.session, event)


def get_baseline(db: Reader, attempt_id: str) -> GitBaseline:
    return db.load(GitBaseline, "SELECT body FROM baselines WHERE attempt_id = ?", attempt_id) or GitBaseline()


def lease_expires_ms(db: Reader, attempt_id: str) -> int | None:
    expires_ms: int | None = db.value("SELECT lease_expires_ms FROM attempts WHERE attempt_id = ?", attempt_id)
    return expires_ms


def fenced(tx: Tx, attempt_id: str, *, to_start_work: bool = False) -> Attempt:
    """The attempt, if it may still write. One that was asked to stop may record what happened, but start nothing."""
    latest = "SELECT max(generation) FROM attempts WHERE session = ours.session"
    found = tx.rows(f"SELECT body, lease_expires_ms, ({latest}) FROM attempts AS ours WHERE attempt_id = ?", attempt_id)
    if not found:
        raise Fenced("The attempt is no longer on record.")
    body, expires_ms, generation = found[0]
    attempt = Attempt.FromString(body)
    if reason := rules.fence(attempt, generation, expires_ms, tx.lease_clock_ms):
        raise Fenced(reason)
    if to_start_work and attempt.stop_reason:
        raise Fenced(attempt.stop_reason)
    return attempt


def renew_lease(tx: Tx, attempt_id: str) -> None:
    expires_ms = tx.lease_clock_ms + fenced(tx, attempt_id).options.lease_ms
    sql = "UPDATE attempts SET lease_expires_ms = ? WHERE attempt_id = ? AND lease_expires_ms IS NOT NULL"
    tx.execute(sql, expires_ms, attempt_id)


def release_lease(tx: Tx, attempt_id: str) -> None:
    """The engine has finished in time. What remains is the kernel's own work, however long it takes."""
    fenced(tx, attempt_id)
    tx.execute("UPDATE attempts SET lease_expires_ms = NULL WHERE attempt_id = ?", attempt_id)


def identify(tx: Tx, attempt_id: str, agent: AgentIdentity) -> None:
    attempt = fenced(tx, attempt_id, to_start_work=True)
    attempt.agent.MergeFrom(agent)
    save_attempt(tx, attempt)
    publish_attempt(tx, attempt, "running", "identified")
    session = get_session(tx, attempt.session)
    session.agent.CopyFrom(attempt.agent)
    save_session(tx, session)


def record_output(tx: Tx, attempt_id: str, entry: LogEntry) -> Attempt:
    attempt = fenced(tx, attempt_id)
    if entry.usage.estimated_microusd and attempt.HasField("prices"):
        # The user's own prices win. They are applied to the whole attempt, if no cost has been reported by its end.
        entry.usage.cost_microusd = entry.usage.estimated_microusd = 0
    log.append(tx, attempt.session, attempt_id, entry)
    if not attempt.was_answered and rules.is_an_answer(entry):
        attempt.was_answered = True
        save_attempt(tx, attempt)
        note_has_worked(tx, attempt.login_key)
    if entry.HasField("usage"):
        session = get_session(tx, attempt.session)
        add_usage(attempt.usage, entry.usage)
        add_usage(session.usage, entry.usage)
        save_attempt(tx, attempt)
        save_session(tx, session)
    return attempt


def note_has_worked(tx: Tx, key: str) -> None:
    """Of an engine or a set-up. When one that has worked before cannot connect, it is down and not mistyped."""
    tx.execute("INSERT OR IGNORE INTO have_worked VALUES (?, 0)", key)


def note_completion(tx: Tx, login_key: str) -> None:
    tx.execute("REPLACE INTO have_worked VALUES (?, ?)", login_key, tx.now_ms)


def last_completion_ms(db: Reader, login_key: str) -> int:
    return db.value("SELECT completed_ms FROM have_worked WHERE key = ?", login_key) or 0


def has_worked(db: Reader, key: str) -> bool:
    return bool(db.value("SELECT 1 FROM have_worked WHERE key = ?", key))


def request_stop(tx: Tx, attempt_id: str, reason: str) -> None:
    """The running attempt watches its own record, so this is also the signal, and cannot arrive before the commit."""
    attempt = get_attempt(tx, attempt_id)
    if attempt.status == ATTEMPT_STATUS_RUNNING and not attempt.stop_reason:
        attempt.stop_reason = reason
        save_attempt(tx, attempt)
        event = Event(kind="attempt", subject=attempt_id, from_status="running", to_status="stopping")
        log.announce(tx, attempt.session, event)
