"""The record of approvals, for our own effects and for an external agent's requests alike."""

import uuid
from collections.abc import Iterator

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.lanes import turn_lanes
from supervisor_kernel.sessions import log
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import ToolKind
from supervisor_proto.v1.engine_pb2 import PermissionRequest
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.records_pb2 import Approval, ApprovalStatus, Effect, LogEntry

PENDING = ApprovalStatus.APPROVAL_STATUS_PENDING
ALLOWED = ApprovalStatus.APPROVAL_STATUS_ALLOWED
DENIED = ApprovalStatus.APPROVAL_STATUS_DENIED
WITHDRAWN = ApprovalStatus.APPROVAL_STATUS_WITHDRAWN

_REFUSALS = {
    "person": "The user denied this. Do not try it again in another way.",
    "timeout": "Nobody answered the request for approval in time, so it was denied.",
    "policy": "This is denied: the session's authority does not allow it.",
}
_NOBODY_HERE = "Nobody is here to approve this, so it is denied."


def topic(approval_id: str) -> str:
    return f"approval {approval_id}"


def get(db: Reader, id_or_prefix: str) -> Approval:
    return db.load_by_prefix(Approval, "approval", id_or_prefix)


def pages(db: Reader, *, session: str = "", attempt_id: str = "", pending: bool = False) -> Iterator[list[Approval]]:
    return db.pages(Approval, "approvals", session=session, attempt_id=attempt_id, pending=pending)


def ask_about_effect(tx: Tx, draft: Effect, summary: str, decision: rules.Decision) -> Approval:
    """Journal the plan and the question together."""
    effect = effects.journal(tx, draft, rules.AWAITING_APPROVAL)
    request = PermissionRequest(call_id=effect.call_id, tool=effect.tool, kind=effect.kind, summary=summary)
    return _ask(tx, _question(tx, effect.attempt_id, request, effect.effect_id), decision)


def ask_for_agent(tx: Tx, attempt_id: str, request: PermissionRequest, decision: rules.Decision) -> Approval:
    """Record an external agent's request, with its answer where policy gives one."""
    approval = _question(tx, attempt_id, request)
    if decision.verdict is rules.Verdict.ASK:
        return _ask(tx, approval, decision)
    if decision.verdict is rules.Verdict.ALLOW:
        return _decide(tx, approval, allow=True, by="policy")
    what_would_run = f"You may run no command but {rules.READERS}." if decision.objection else ""
    return _refuse(tx, approval, decision, _REFUSALS["policy"], what_would_run)


def answer(tx: Tx, request_id: str, id_or_prefix: str, *, allow: bool, always: bool = False) -> Approval:
    approval = get(tx, id_or_prefix)
    if always and not (allow and rules.can_be_always(approval)):
        raise InvalidArgument(
            "Only a command, or a read or write inside the workspace, can be allowed always. Allow this one once.",
            field="always",
        )
    if not tx.first_time(request_id, "answer", approval.approval_id, "always" if always else str(allow)):
        return approval
    name = f"Approval {approval.approval_id[:8]}"
    if approval.status != PENDING:
        how = f"by {approval.answered_by}" if approval.answered_by else "when its turn ended"
        raise WrongStatus(f"{name} was already {word(ApprovalStatus, approval.status)} ({how}). Nothing was changed.")
    if tx.now_ms >= approval.expires_ms:
        raise WrongStatus(f"{name} has timed out, which counts as a denial.")
    sessions.fenced(tx, approval.attempt_id, to_start_work=True)
    approval.always = always
    _decide(tx, approval, allow=allow, by="person")
    if always:
        _make_standing(tx, approval)
    return approval


def time_out(tx: Tx, approval_id: str) -> Approval:
    approval = get(tx, approval_id)
    return _decide(tx, approval, allow=False, by="timeout") if approval.status == PENDING else approval


def withdraw_all(tx: Tx, attempt_id: str) -> None:
    for page in pages(tx, attempt_id=attempt_id, pending=True):
        for approval in page:
            _save(tx, approval, WITHDRAWN)


def _question(tx: Tx, attempt_id: str, request: PermissionRequest, effect_id: str = "") -> Approval:
    attempt = sessions.fenced(tx, attempt_id, to_start_work=True)
    return Approval(
        approval_id=uuid.uuid4().hex,
        session=attempt.session,
        attempt_id=attempt_id,
        effect_id=effect_id,
        call_id=request.call_id,
        tool=one_line(request.tool),
        kind=request.kind,
        summary=visible(request.summary),
        directory=visible(request.directory),
        asked_ms=tx.now_ms,
        expires_ms=tx.now_ms + attempt.options.approval_timeout_ms,
    )


def _ask(tx: Tx, approval: Approval, decision: rules.Decision) -> Approval:
    for standing_id in sessions.get_session(tx, approval.session).standing_approvals:
        if rules.covers(standing := get(tx, standing_id), approval):
            return _allow_as_before(tx, approval, standing)
    options = sessions.get_attempt(tx, approval.attempt_id).options
    if not options.unattended:
        return _save(tx, approval, PENDING)
    return _refuse(tx, approval, decision, _NOBODY_HERE, rules.describe_allowed(options))


def _refuse(tx: Tx, approval: Approval, decision: rules.Decision, cause: str, what_would_run: str) -> Approval:
    approval.refusal = " ".join(filter(None, [cause, decision.objection, what_would_run]))
    approval.flag_to_allow = visible(decision.flag_to_allow or rules.flag_to_allow(approval.kind, approval.summary))
    return _decide(tx, approval, allow=False, by="policy")


def _make_standing(tx: Tx, standing: Approval) -> None:
    session = sessions.get_session(tx, standing.session)
    session.standing_approvals.append(standing.approval_id)
    sessions.save_session(tx, session)
    # An external agent may have asked several things at once.
    for page in pages(tx, attempt_id=standing.attempt_id, pending=True):
        for waiting in page:
            if rules.covers(standing, waiting):
                _allow_as_before(tx, waiting, standing)


def _allow_as_before(tx: Tx, approval: Approval, standing: Approval) -> Approval:
    approval.covered_by = standing.approval_id
    return _decide(tx, approval, allow=True, by="policy")


def _decide(tx: Tx, approval: Approval, *, allow: bool, by: str) -> Approval:
    approval.answered_by, approval.answered_ms = by, tx.now_ms
    approval.refusal = "" if allow else approval.refusal or _REFUSALS[by]
    _save(tx, approval, ALLOWED if allow else DENIED)
    if approval.effect_id and allow:
        effects.move(tx, effects.get(tx, approval.effect_id), rules.PLANNED)
    elif approval.effect_id:
        effects.move(tx, effects.get(tx, approval.effect_id), rules.DENIED, approval.refusal)
    return approval


def _save(tx: Tx, approval: Approval, status: ApprovalStatus.ValueType) -> Approval:
    before, after = word(ApprovalStatus, approval.status), word(ApprovalStatus, status)
    approval.status = status
    tx.execute(
        "INSERT INTO approvals VALUES (NULL, ?, ?, ?, ?, ?) "
        "ON CONFLICT (approval_id) DO UPDATE SET pending = excluded.pending, body = excluded.body",
        approval.approval_id,
        approval.session,
        approval.attempt_id,
        status == PENDING,
        approval.SerializeToString(),
    )
    tx.topics.add(topic(approval.approval_id))
    log.append(tx, approval.session, approval.attempt_id, LogEntry(approval=approval))
    event = Event(kind="approval", subject=approval.approval_id, from_status=before, to_status=after)
    event.detail = word(ToolKind, approval.kind)
    log.announce(tx, approval.session, event)
    turn_lanes.show(tx, sessions.get_attempt(tx, approval.attempt_id))
    return approval
