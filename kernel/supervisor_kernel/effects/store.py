"""The effect journal.

Guarantee 2, never twice, rests on what is missing here: no function leads from `dispatched` back to `dispatched`. A
call with no receipt may have run, so `close_all` marks it `outcome_unknown`. Only the file on disk, for a write, or a
person can settle that. A retry is a new effect, which a person asks for.
"""

import uuid
from collections.abc import Iterator, Mapping

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import rules
from supervisor_kernel.sessions import log
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.records_pb2 import Effect, EffectStatus, LogEntry, WritePlan
from supervisor_proto.v1.tool_host_pb2 import ToolResult


def topic(effect_id: str) -> str:
    return f"effect {effect_id}"


def get(db: Reader, id_or_prefix: str) -> Effect:
    return db.load_by_prefix(Effect, "effect", id_or_prefix)


def pages(db: Reader, *, session: str = "", attempt_id: str = "", pending: bool = False) -> Iterator[list[Effect]]:
    return db.pages(Effect, "effects", session=session, attempt_id=attempt_id, pending=pending)


def of_attempt(db: Reader, attempt_id: str) -> Iterator[Effect]:
    return (effect for page in pages(db, attempt_id=attempt_id) for effect in page)


def journal(tx: Tx, draft: Effect, status: EffectStatus.ValueType, result: str = "") -> Effect:
    """Record a new effect of `draft.attempt_id`."""
    attempt = sessions.fenced(tx, draft.attempt_id, to_start_work=True)
    effect = Effect(session=attempt.session, created_ms=tx.now_ms)
    effect.MergeFrom(draft)
    return move(tx, effect, status, result)


def dispatch(tx: Tx, effect_id: str, write: WritePlan | None = None) -> Effect:
    effect = get(tx, effect_id)
    sessions.fenced(tx, effect.attempt_id, to_start_work=True)
    if write and write.path:
        effect.write.CopyFrom(write)
    return move(tx, effect, rules.DISPATCHED)


def record_receipt(tx: Tx, receipt: ToolResult) -> Effect:
    effect = get(tx, receipt.effect_id)
    sessions.fenced(tx, effect.attempt_id)
    if receipt.HasField("exit_code"):
        effect.exit_code = receipt.exit_code
    return move(tx, effect, rules.SUCCEEDED if receipt.ok else rules.FAILED, receipt.text)


def close_all(tx: Tx, attempt_id: str, on_disk: Mapping[str, str]) -> bool:
    """Settle what an ending attempt left open. True if that left some outcome unknown."""
    left_unknown = False
    for effect in of_attempt(tx, attempt_id):
        if effect.status == rules.DISPATCHED:
            move(tx, effect, rules.OUTCOME_UNKNOWN, "It was dispatched, and no receipt came back.")
            found = rules.finding(effect.write, on_disk.get(effect.effect_id))
            if found == rules.OUTCOME_UNKNOWN:
                left_unknown = True
            else:
                effect.resolved_by = "evidence"
                move(tx, effect, found)
        elif effect.status in rules.OPEN:
            move(tx, effect, rules.CANCELLED, "The turn ended before it was dispatched.")
    return left_unknown


def resolve(tx: Tx, request_id: str, id_or_prefix: str, *, applied: bool) -> Effect:
    effect = get(tx, id_or_prefix)
    if not tx.first_time(request_id, "resolve", effect.effect_id, str(applied)):
        return effect
    if effect.status != rules.OUTCOME_UNKNOWN:
        status = word(EffectStatus, effect.status)
        raise WrongStatus(f"Effect {effect.effect_id[:8]} is {status}. Only an unknown outcome can be resolved.")
    effect.resolved_by = "person"
    return move(tx, effect, rules.RESOLVED_APPLIED if applied else rules.RESOLVED_NOT_APPLIED)


def plan_retry(tx: Tx, old: Effect, attempt_id: str) -> Effect:
    draft = Effect(effect_id=uuid.uuid4().hex, attempt_id=attempt_id, retry_of=old.effect_id)
    draft.tool, draft.kind, draft.arguments = old.tool, old.kind, old.arguments
    old.retried_as = draft.effect_id
    _save(tx, old)
    return journal(tx, draft, rules.PLANNED)


def move(tx: Tx, effect: Effect, status: EffectStatus.ValueType, result: str = "") -> Effect:
    """The one place where an effect's status changes."""
    rules.check_transition(effect, status)
    before, after = word(EffectStatus, effect.status), word(EffectStatus, status)
    effect.status = status
    effect.result = result or effect.result
    if status == rules.DISPATCHED:
        effect.dispatched_ms = tx.now_ms
    elif status not in rules.OPEN:
        effect.ended_ms = tx.now_ms
    _save(tx, effect)

    entry = LogEntry(effect=effect)
    entry.effect.arguments = entry.effect.result = ""
    log.append(tx, effect.session, effect.attempt_id, entry)
    # The name of a tool that is not in the catalog is the model's own text, which events never hold.
    detail = one_line(effect.tool) if effect.kind else ""
    event = Event(kind="effect", subject=effect.effect_id, from_status=before, to_status=after, detail=detail)
    log.announce(tx, effect.session, event)
    return effect


def _save(tx: Tx, effect: Effect) -> None:
    tx.execute(
        "INSERT INTO effects VALUES (NULL, ?, ?, ?, ?, ?) "
        "ON CONFLICT (effect_id) DO UPDATE SET pending = excluded.pending, body = excluded.body",
        effect.effect_id,
        effect.session,
        effect.attempt_id,
        effect.status in rules.PENDING,
        effect.SerializeToString(),
    )
    tx.topics.add(topic(effect.effect_id))
