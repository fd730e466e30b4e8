"""What the next turn is told about attempts that never joined the conversation."""

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.sessions import log, rules, store
from supervisor_proto.runtime.records.blocks import act_of
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import listed, word
from supervisor_proto.v1.common_pb2 import ROLE_SUPERVISOR, TIER_EXTERNAL, TOOL_KIND_COMMAND, TOOL_KIND_READ, Message
from supervisor_proto.v1.git_pb2 import ChangeKind
from supervisor_proto.v1.records_pb2 import (
    ATTEMPT_STATUS_COMPLETED,
    ATTEMPT_STATUS_OUTCOME_UNKNOWN,
    Attempt,
    Effect,
    EffectStatus,
    Session,
)

_MOST_LINES = 100
_MOST_PATHS = 30
_SAID_CHARS = 6000
_PRINTED_CHARS = 2000

_MEANINGS = {
    EffectStatus.EFFECT_STATUS_SUCCEEDED: "it ran",
    EffectStatus.EFFECT_STATUS_FAILED: "it failed or was stopped, and may have acted in part",
    EffectStatus.EFFECT_STATUS_OUTCOME_UNKNOWN: "it may have run, in whole or in part",
    EffectStatus.EFFECT_STATUS_RESOLVED_APPLIED: "it was applied",
    EffectStatus.EFFECT_STATUS_RESOLVED_NOT_APPLIED: "it was not applied",
}


_CHECK_FIRST = (
    "[Supervisor] Work that is not in this conversation has touched the workspace: an earlier turn did not finish, "
    "or the user ran a call again. Check the current state before you repeat any of it."
)
_CARRY_ON = (
    "[Supervisor] Work on the request below had begun, and was cut off through no fault of the agent's. That work is "
    "in the files. Carry on from where it stopped, and do not start over. This is what was done and said:"
)


def left_behind(db: Reader, session: Session) -> list[Message]:
    """Empty if there is nothing to tell. It goes on being sent until a turn completes with it."""
    return [*_lost_work(db, session), *_blocks(db, session)]


def _blocks(db: Reader, session: Session) -> list[Message]:
    """An external agent's own tools show a refusal only as some error. Ours say what it was."""
    if not session.sandbox.enabled:
        return []
    since = store.attempts_after(db, session.name, max(session.committed_generation - 1, 0))
    acts = [act_of(block) for attempt in since if attempt.tier == TIER_EXTERNAL for block in attempt.blocks]
    if not acts:
        return []
    text = f"[Supervisor] Earlier the sandbox refused to {listed(list(dict.fromkeys(acts))[:_MOST_PATHS])}."
    return [Message(role=ROLE_SUPERVISOR, text=text)]


def _lost_work(db: Reader, session: Session) -> list[Message]:
    lost = store.attempts_after(db, session.name, session.committed_generation)
    # A job asks the same again, so what its agent had found out still counts. A person may have moved on.
    cut_off = [each for each in lost if session.job_id and each.was_answered and each.failure in rules.TURNED_AWAY]
    lines = []
    for attempt in lost:
        lines += _findings(db, attempt) if attempt in cut_off else []
        lines += _lines(db, attempt)
    if not lines:
        return []
    if len(lines) > _MOST_LINES:
        lines = [f"({len(lines) - _MOST_LINES} earlier items are left out)", *lines[-_MOST_LINES:]]
    items = "\n".join(f"- {line}" for line in lines)
    text = f"{_CARRY_ON if cut_off else _CHECK_FIRST}\n{items}"
    is_unknown = any(attempt.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN for attempt in lost)
    return [Message(role=ROLE_SUPERVISOR, text=text, tells_of_unknown_outcome=is_unknown)]


def _findings(db: Reader, attempt: Attempt) -> list[str]:
    own = list(effects.of_attempt(db, attempt.attempt_id))
    claims = log.latest_claims(db, attempt.attempt_id)
    read = [f"{each.tool} {each.arguments}" for each in own if each.kind == TOOL_KIND_READ]
    read += [f"{each.title} {each.arguments}" for each in claims if each.kind == TOOL_KIND_READ]
    printed = [each.result for each in own if each.kind == TOOL_KIND_COMMAND and each.dispatched_ms]
    printed += [each.output for each in claims if each.kind == TOOL_KIND_COMMAND]
    said = log.text_said(db, attempt.attempt_id)
    lines = [f"{one_line(attempt.agent.name)} had said: {_quoted(said, _SAID_CHARS)}"] if said else []
    if read:
        lines.append(f"It had looked at: {'; '.join(one_line(each, 150) for each in read[-_MOST_PATHS:])}")
    if printed and printed[-1]:
        lines.append(f"Its last command printed: {_quoted(printed[-1], _PRINTED_CHARS)}")
    return lines


def _quoted(text: str, most_chars: int) -> str:
    """The end of it, with a margin that no line can escape."""
    return "".join(f"\n  > {line}" for line in text[-most_chars:].splitlines())


def _lines(db: Reader, attempt: Attempt) -> list[str]:
    lines = [
        _effect_line(effect)
        for effect in effects.of_attempt(db, attempt.attempt_id)
        if effect.dispatched_ms and effect.kind in effect_rules.MUTATING
        # The agent hears of a check in the words that send it back.
        if not (attempt.is_own_command and attempt.status == ATTEMPT_STATUS_COMPLETED)
    ]
    if attempt.tier == TIER_EXTERNAL:
        lines += [
            f"The agent reported, unverified: {one_line(claim.title)} {one_line(claim.arguments, 300)} ({claim.status})"
            for claim in log.latest_claims(db, attempt.attempt_id)
            if claim.kind != TOOL_KIND_READ
        ]
    elif not lines:
        return []
    if changes := attempt.git.changes:
        named = [f"{one_line(change.path)} ({word(ChangeKind, change.kind)})" for change in changes[:_MOST_PATHS]]
        lines.append(f"Git showed changes to: {', '.join(named)}{' and more' if len(changes) > _MOST_PATHS else ''}")
    return lines


def _effect_line(effect: Effect) -> str:
    target = effect.write.path or effect.arguments
    return f"{effect.tool} {one_line(target, 1000)}: {word(EffectStatus, effect.status)} ({_MEANINGS[effect.status]})"
