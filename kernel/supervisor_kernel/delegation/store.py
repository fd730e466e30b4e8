"""The record of delegated tasks.

Guarantee 5, delivered once: sending a child's result and then marking it as sent would repeat or lose it if the kernel
died in between. So the mark and the delivery are one transaction. For a child that is waited for, the delivery is the
receipt of the parent's `delegate_task` call. For a background child it is a message, which `deliver` returns as the
parent's next turn is accepted.
"""

import uuid
from collections.abc import Iterator

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.delegation import rules
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.sessions import log
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import clip
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import TOOL_KIND_DELEGATE_IN_BACKGROUND, Message
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.records_pb2 import Attempt, Delegation, DelegationStatus, Effect, LogEntry, Session


def get(db: Reader, id_or_prefix: str) -> Delegation:
    return db.load_by_prefix(Delegation, "delegation", id_or_prefix)


def pages(db: Reader, parent_session: str = "") -> Iterator[list[Delegation]]:
    return db.pages(Delegation, "delegations", parent_session=parent_session)


def unfinished(db: Reader, parent_session: str) -> list[Delegation]:
    return [delegation for delegation in _undelivered(db, parent_session) if delegation.status in rules.UNFINISHED]


def create(tx: Tx, draft: Effect) -> Delegation | None:
    """Journal a `delegate_task` call, with its child's session. None if the call fails, as its effect then says."""
    parent = sessions.get_session(tx, sessions.fenced(tx, draft.attempt_id, to_start_work=True).session)
    try:
        goal, context = rules.parse_task(draft.arguments)
        of_this_turn, running = _of_attempt(tx, draft.attempt_id), unfinished(tx, parent.name)
        if len(of_this_turn) >= limits.CHILDREN or len(running) >= limits.CHILDREN:
            raise InvalidArgument(f"The limit is {limits.CHILDREN} children per turn and at a time. Do this yourself.")
    except InvalidArgument as refusal:
        effects.journal(tx, draft, effect_rules.FAILED, str(refusal))
        return None

    effect = effects.journal(tx, draft, effect_rules.DISPATCHED)
    delegation_id = uuid.uuid4().hex
    child = Session(name=f"{parent.name}.{delegation_id[:12]}", parent=parent.name, ephemeral=True)
    child.manifest.CopyFrom(rules.child_manifest(parent.manifest))
    child.worker.CopyFrom(parent.worker)
    sessions.create_session(tx, child)
    delegation = Delegation(
        delegation_id=delegation_id,
        parent_session=parent.name,
        parent_attempt_id=effect.attempt_id,
        effect_id=effect.effect_id,
        child_session=child.name,
        goal=goal,
        context=context,
        background=effect.kind == TOOL_KIND_DELEGATE_IN_BACKGROUND,
        created_ms=tx.now_ms,
    )
    _move(tx, delegation, rules.QUEUED)
    if delegation.background:
        receipt = f"Queued as task {delegation_id[:8]}. Its result will arrive with a later message from the user."
        effects.move(tx, effect, effect_rules.SUCCEEDED, receipt)
    return delegation


def claim(tx: Tx, child_session: str, attempt_id: str) -> None:
    delegation = _of_child(tx, child_session)
    delegation.child_attempt_id = attempt_id
    _move(tx, delegation, rules.RUNNING)


def child_ended(tx: Tx, attempt: Attempt) -> None:
    delegation = _of_child(tx, attempt.session)
    # After a cancellation there is nothing left to record.
    if delegation.status == rules.RUNNING:
        _end(tx, delegation, rules.STATUS_AFTER_ATTEMPT[attempt.status], attempt.text or attempt.error)


def fail_to_start(tx: Tx, delegation_id: str, reason: str) -> None:
    if (delegation := get(tx, delegation_id)).status == rules.QUEUED:
        _end(tx, delegation, rules.FAILED, f"It never started. {reason}")


def fail_all_queued(tx: Tx, reason: str) -> None:
    for (delegation_id,) in tx.rows("SELECT delegation_id FROM delegations WHERE NOT delivered"):
        fail_to_start(tx, delegation_id, reason)


def cancel(tx: Tx, id_or_prefix: str, reason: str) -> Delegation:
    delegation = get(tx, id_or_prefix)
    if delegation.status != rules.CANCELLED:
        _end(tx, delegation, rules.CANCELLED, reason)
        if delegation.child_attempt_id:
            sessions.request_stop(tx, delegation.child_attempt_id, reason)
    return delegation


def cancel_awaited_by(tx: Tx, attempt_id: str) -> None:
    """Background children belong to the kernel, and run on."""
    for delegation in _of_attempt(tx, attempt_id):
        if not delegation.background and delegation.status in rules.UNFINISHED:
            cancel(tx, delegation.delegation_id, "The turn that was waiting for it ended.")


def deliver(tx: Tx, parent_session: str, attempt_id: str) -> list[Message]:
    """Mark finished results as delivered. The caller must add the messages to the conversation in this transaction."""
    ready = [each for each in _undelivered(tx, parent_session) if each.status not in rules.UNFINISHED]
    for delegation in ready:
        delegation.delivered_to = attempt_id
        _save(tx, delegation, word(DelegationStatus, delegation.status), "delivered")
    return [rules.result_message(delegation) for delegation in ready]


def _end(tx: Tx, delegation: Delegation, status: DelegationStatus.ValueType, summary: str) -> None:
    delegation.summary = clip(summary, limits.CHILD_SUMMARY_BYTES)
    delegation.ended_ms = tx.now_ms
    if not delegation.background:
        delegation.delivered_to = delegation.parent_attempt_id
    _move(tx, delegation, status)
    if not delegation.background:
        effects.move(
            tx, effects.get(tx, delegation.effect_id), rules.EFFECT_STATUS[status], rules.result_text(delegation)
        )


def _move(tx: Tx, delegation: Delegation, status: DelegationStatus.ValueType) -> None:
    before, after = word(DelegationStatus, delegation.status), word(DelegationStatus, status)
    if status not in rules.TRANSITIONS.get(delegation.status, ()):
        raise WrongStatus(f"Delegation {delegation.delegation_id[:8]} is already {before}, so it cannot be {after}.")
    delegation.status = status
    _save(tx, delegation, before, after)
    log.append(tx, delegation.parent_session, delegation.parent_attempt_id, LogEntry(delegation=delegation))


def _save(tx: Tx, delegation: Delegation, before: str, after: str) -> None:
    tx.execute(
        "INSERT INTO delegations VALUES (NULL, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (delegation_id) DO UPDATE SET delivered = excluded.delivered, body = excluded.body",
        delegation.delegation_id,
        delegation.parent_session,
        delegation.parent_attempt_id,
        delegation.child_session,
        bool(delegation.delivered_to),
        delegation.SerializeToString(),
    )
    event = Event(kind="delegation", subject=delegation.delegation_id, from_status=before, to_status=after)
    log.announce(tx, delegation.child_session, event)


def _of_child(db: Reader, child_session: str) -> Delegation:
    return db.load_all(Delegation, "SELECT body FROM delegations WHERE child_session = ?", child_session)[0]


def _of_attempt(db: Reader, attempt_id: str) -> list[Delegation]:
    return db.load_all(Delegation, "SELECT body FROM delegations WHERE parent_attempt_id = ? ORDER BY seq", attempt_id)


def _undelivered(db: Reader, parent_session: str) -> list[Delegation]:
    sql = "SELECT body FROM delegations WHERE parent_session = ? AND NOT delivered ORDER BY seq"
    return db.load_all(Delegation, sql, parent_session)
