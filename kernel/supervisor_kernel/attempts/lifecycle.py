"""The transactions that begin and end an attempt. Each settles every subject that it touches in one commit.

Guarantee 4, whole turns: a model server rejects a conversation that has a tool call with no result, so saving messages
as they arrive would let one crash spoil a session for good. They are held in memory, and `finish` adds all of them or
none. What a lost turn did is still in the journal, and handover.py tells the next turn of it.

Guarantee 10, a person's stop wins: `interrupt` marks the session, and not only the running attempt. A nudge that is
already on its way is then refused when it comes to be accepted.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from supervisor_kernel.attempts import handover
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.goals import store as watches
from supervisor_kernel.lanes import turn_lanes
from supervisor_kernel.sessions import log, rules, spending, store
from supervisor_kernel.sessions.rules import Ending
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Busy, Fenced, WrongStatus
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.records.usage import add_usage, excess, priced
from supervisor_proto.runtime.text import clip, one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import (
    FAILURE_KIND_TIER_BROKEN,
    ROLE_ASSISTANT,
    ROLE_SUPERVISOR,
    ROLE_USER,
    TIER_EXTERNAL,
    Message,
    Usage,
)
from supervisor_proto.v1.git_pb2 import GitBaseline, GitEvidence
from supervisor_proto.v1.records_pb2 import (
    ATTEMPT_STATUS_COMPLETED,
    ATTEMPT_STATUS_RUNNING,
    Attempt,
    AttemptStatus,
    Effect,
    LogEntry,
    Session,
)


@dataclass(frozen=True)
class Accepted:
    session: Session
    attempt: Attempt
    # Joins the conversation, ahead of the engine's messages, only if the turn completes.
    input: list[Message]


def accept_turn(tx: Tx, attempt: Attempt, prompt: str, baseline: GitBaseline, postscript: str = "") -> Accepted | None:
    """None if this attempt was accepted before."""
    if not tx.first_time(attempt.attempt_id, attempt.session, prompt) or store.find_attempt(tx, attempt.attempt_id):
        return None
    session = store.get_session(tx, attempt.session)
    check_free(session)
    _check_not_stopped(tx, session, attempt)
    if attempt.is_compaction:
        attempt.title = one_line(prompt)
        _begin(tx, session, attempt, baseline, attempt.options.lease_ms)
        store.save_session(tx, session)
        return Accepted(session, attempt, [])

    role = ROLE_SUPERVISOR if attempt.turn_id else ROLE_USER
    left_behind = handover.left_behind(tx, session)
    turn_input = [*left_behind, Message(role=role, text="\n\n".join(filter(None, [prompt, postscript])))]
    attempt.title = one_line(prompt)
    _begin(tx, session, attempt, baseline, attempt.options.lease_ms)
    if session.parent and not session.is_reviewer:
        delegations.claim(tx, session.name, attempt.attempt_id)

    # Children's results are committed now and not with the turn, so that losing the turn cannot lose them.
    results = delegations.deliver(tx, session.name, attempt.attempt_id)
    store.append_messages(tx, session, results)
    afterwards = [Message(role=ROLE_SUPERVISOR, text=postscript)] if postscript else []
    for message in [*results, *left_behind, Message(role=role, text=prompt), *afterwards]:
        log.append(tx, session.name, attempt.attempt_id, LogEntry(input=message))

    session.title = session.title or attempt.title
    session.tier = attempt.tier
    session.worker.CopyFrom(attempt.worker)
    store.save_session(tx, session)
    return Accepted(session, attempt, turn_input)


def accept_retry(tx: Tx, attempt: Attempt, baseline: GitBaseline) -> tuple[Accepted, Effect] | None:
    """Plan a new effect like `attempt.retry_of`, in an attempt with no engine. None if that was done before."""
    if not tx.first_time(attempt.attempt_id, "retry", attempt.retry_of) or store.find_attempt(tx, attempt.attempt_id):
        return None
    old = effects.get(tx, attempt.retry_of)
    effect_rules.check_retriable(old)
    session = store.get_session(tx, old.session)
    check_free(session)
    attempt.title = f"retry of {old.tool} {old.effect_id[:8]}"
    _begin(tx, session, attempt, baseline, lease_ms=None)
    store.save_session(tx, session)
    return Accepted(session, attempt, []), effects.plan_retry(tx, old, attempt.attempt_id)


def accept_own_command(tx: Tx, attempt: Attempt, draft: Effect) -> tuple[Accepted, Effect] | None:
    """Plan a check or a set-up, in an attempt with no engine. None if that was done before."""
    if store.find_attempt(tx, attempt.attempt_id):
        return None
    session = store.get_session(tx, attempt.session)
    check_free(session)
    _check_not_stopped(tx, session, attempt)
    _begin(tx, session, attempt, GitBaseline(), lease_ms=None)
    store.save_session(tx, session)
    return Accepted(session, attempt, []), effects.journal(tx, draft, effect_rules.PLANNED)


def _check_not_stopped(db: Reader, session: Session, attempt: Attempt) -> None:
    if attempt.turn_id and store.was_stopped(db, store.get_attempt(db, attempt.turn_id)):
        raise Fenced(f"A person has stopped that turn of session {session.name}, so it is not carried on.")


def check_free(session: Session) -> None:
    if session.last_status == ATTEMPT_STATUS_RUNNING:
        raise Busy(
            f"Session {session.name} is busy with attempt {session.last_attempt_id[:8]}. "
            f"Wait for it, or run `agent-supervisor session interrupt {session.name}`."
        )


def _begin(tx: Tx, session: Session, attempt: Attempt, baseline: GitBaseline, lease_ms: int | None) -> None:
    session.generation += 1
    attempt.generation = session.generation
    attempt.authority = session.manifest.authority
    payer = store.get_session(tx, session.parent) if session.parent and not session.is_reviewer else session
    if payer.allowance.HasField("prices"):
        attempt.prices.CopyFrom(payer.allowance.prices)
    attempt.started_ms = tx.now_ms
    attempt.status = session.last_status = ATTEMPT_STATUS_RUNNING
    session.last_attempt_id = attempt.attempt_id
    store.insert_attempt(tx, attempt, baseline, lease_ms)
    turn_lanes.show(tx, attempt)


def interrupt(tx: Tx, id_or_prefix: str) -> str:
    """A person stops the whole of an attempt's turn. Returns the id of that turn's latest attempt."""
    named = store.get_attempt(tx, id_or_prefix)
    session = store.get_session(tx, named.session)
    latest = store.get_attempt(tx, session.last_attempt_id)
    if rules.turn_of(latest) != rules.turn_of(named):
        return named.attempt_id
    session.stopped_generation = session.generation
    store.save_session(tx, session)
    stop(tx, latest.attempt_id, "Interrupted by the user.")
    return latest.attempt_id


def record_output(tx: Tx, attempt_id: str, entry: LogEntry) -> None:
    """A budget is enforced in the commit that shows it spent, so nothing can be dispatched after it."""
    attempt = store.record_output(tx, attempt_id, entry)
    if entry.HasField("usage"):
        session = store.get_session(tx, attempt.session)
        top = store.get_session(tx, session.parent) if session.parent else session
        has_budget = top.allowance.max_tokens or top.allowance.max_cost_microusd
        if has_budget and (over := excess(spending.of_tree(tx, top).usage, top.allowance)):
            stop(tx, attempt_id if session.is_reviewer else top.last_attempt_id, over)


def stop(tx: Tx, attempt_id: str, reason: str) -> None:
    store.request_stop(tx, attempt_id, reason)
    delegations.cancel_awaited_by(tx, attempt_id)


def finish(tx: Tx, attempt_id: str, reported: Ending, git: GitEvidence, on_disk: Mapping[str, str]) -> Attempt:
    """End an attempt whose processes are gone, after a crash just as after a good turn.

    `on_disk` has, for each write with no receipt that could be inspected, the hash that its file has now.
    """
    attempt = store.get_attempt(tx, attempt_id)
    if attempt.status != ATTEMPT_STATUS_RUNNING:
        return attempt
    delegations.cancel_awaited_by(tx, attempt_id)
    approvals.withdraw_all(tx, attempt_id)
    left_unknown = effects.close_all(tx, attempt_id, on_disk)
    expires_ms = store.lease_expires_ms(tx, attempt_id)
    expired = expires_ms is not None and tx.lease_clock_ms >= expires_ms
    ending = rules.final_ending(attempt, reported, lease_expired=expired, left_unknown_effect=left_unknown)

    if not attempt.was_answered and not store.has_worked(tx, attempt.login_key):
        ending = rules.blamed_on_sandbox(ending)
    attempt.blocks.extend(reported.blocks)
    for notice in [*(describe_blocks([block]) for block in reported.blocks), *reported.notices]:
        log.add_notice(tx, attempt, notice)

    session = store.get_session(tx, attempt.session)
    attempt.status = session.last_status = ending.status
    attempt.error = clip(ending.error, limits.ERROR_MESSAGE_BYTES)
    attempt.failure, attempt.retry_at_ms = ending.failure, ending.retry_at_ms
    attempt.nothing_at_address = ending.nothing_at_address
    attempt.questions.extend(ending.questions)
    attempt.ended_ms = tx.now_ms
    attempt.git.CopyFrom(git)
    if attempt.HasField("prices") and not attempt.usage.cost_microusd:
        attempt.usage.cost_microusd = priced(attempt.usage, attempt.prices)
        add_usage(session.usage, Usage(cost_microusd=attempt.usage.cost_microusd))
    if ending.failure == FAILURE_KIND_TIER_BROKEN:
        attempt.tier = session.tier = TIER_EXTERNAL
    is_turn = not (attempt.retry_of or attempt.is_own_command or attempt.is_compaction)
    if ending.status == ATTEMPT_STATUS_COMPLETED and is_turn:
        _join_conversation(tx, session, attempt, ending)
        store.note_completion(tx, attempt.login_key)
        attempt.awaits_verdict = watches.has_goal(tx, session.name)
    store.save_session(tx, session)
    store.save_attempt(tx, attempt)
    store.publish_attempt(tx, attempt, "running", word(AttemptStatus, attempt.status))
    turn_lanes.show(tx, attempt)
    if session.parent and not session.is_reviewer:
        delegations.child_ended(tx, attempt)
    return attempt


def _join_conversation(tx: Tx, session: Session, attempt: Attempt, ending: Ending) -> None:
    store.append_messages(tx, session, ending.messages)
    said = [message.text for message in ending.messages if message.role == ROLE_ASSISTANT and message.text]
    attempt.text = said[-1] if said else ""
    session.committed_generation = attempt.generation
    if ending.compaction:
        session.compaction.CopyFrom(ending.compaction)
    session.ClearField("binding")
    if ending.binding:
        session.binding.CopyFrom(ending.binding)
        session.binding.message_count = session.message_count
        session.binding.generation = attempt.generation


def delete_session(tx: Tx, request_id: str, name: str, *, force: bool) -> None:
    if not tx.first_time(request_id, "delete", name):
        return
    session = store.get_session(tx, name)
    if session.parent:
        raise WrongStatus(f"Session {name} is a child of {session.parent}, and is deleted with it.")
    if session.job_id:
        raise WrongStatus(f"Session {name} is the record of job {session.job_id[:8]}, and lasts as long as that does.")
    for member in store.with_children(tx, name):
        check_free(member)
    if delegations.unfinished(tx, name):
        raise Busy(f"Session {name} has children at work. See `agent-supervisor delegation list`.")
    if not force and (unknown := _unknown_changes(tx, name)):
        raise WrongStatus(
            f"Session {name} holds the only record of effect {unknown[0].effect_id[:8]}, whose outcome is unknown. "
            "Settle it with `agent-supervisor effect resolve`, or add --force."
        )
    erase(tx, name)


def erase(tx: Tx, name: str) -> None:
    turn_lanes.forget(tx, name)
    store.remove_session(tx, name)


def _unknown_changes(db: Reader, session: str) -> list[Effect]:
    pages = effects.pages(db, session=session, pending=True)
    return [effect for page in pages for effect in page if effect.kind in effect_rules.MUTATING]
