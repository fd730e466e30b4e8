"""The end of one of our own attempts, as the judge takes it."""

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.sessions import log, store
from supervisor_kernel.sessions.rules import turn_of
from supervisor_proto.v1.common_pb2 import ROLE_USER
from supervisor_proto.v1.judge_pb2 import AgentStop
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Session

_EARLIER_ATTEMPTS = 10


def stop_of(db: Reader, session: Session, attempt: Attempt) -> AgentStop:
    first = store.get_attempt(db, turn_of(attempt))
    recent = store.attempts_after(db, session.name, first.generation - _EARLIER_ATTEMPTS)
    turn = [each for each in recent if turn_of(each) == first.attempt_id and not each.is_own_command]
    stop = AgentStop(session_id=session.name, directory=session.manifest.root, request_id=first.attempt_id)
    stop.request, stop.final_message = _request(db, first), attempt.text
    stop.earlier_requests.extend(
        each.title
        for each in recent
        if each.generation < first.generation
        and not (each.turn_id or each.is_own_command or each.retry_of or each.is_compaction)
    )
    for each in turn:
        own = list(effects.of_attempt(db, each.attempt_id))
        tools = [effect.tool for effect in own] + [claim.title for claim in log.latest_claims(db, each.attempt_id)]
        stop.tools_used.extend(tools)
        stop.tool_calls_since_nudge = len(tools) if each.turn_id else 0
        stop.interrupted |= _was_denied(db, each) or any(one.status == effect_rules.OUTCOME_UNKNOWN for one in own)
    stop.interrupted |= attempt.status != ATTEMPT_STATUS_COMPLETED
    return stop


def _request(db: Reader, first: Attempt) -> str:
    cursor = 0
    while entries := log.page_of_attempt(db, first.attempt_id, cursor):
        if asked := next((entry.input for entry in entries if entry.input.role == ROLE_USER), None):
            return asked.text
        cursor = entries[-1].cursor
    return ""


def _was_denied(db: Reader, attempt: Attempt) -> bool:
    answers = (each for page in approvals.pages(db, attempt_id=attempt.attempt_id) for each in page)
    return any(each.status == approvals.DENIED and each.answered_by != "policy" for each in answers)
