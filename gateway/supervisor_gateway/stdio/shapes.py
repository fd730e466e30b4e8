"""Records as the bridge's JSON. Front ends rely on these keys."""

from supervisor_gateway.stdio.wire import Json
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority, Claim, Message, Role, Tier, ToolCall
from supervisor_proto.v1.records_pb2 import Approval, Attempt, AttemptStatus, Effect, EffectStatus, Session

CHOICES = {"once": True, "deny": False}
_SUMMARY_CHARS = 200


def session_info(session: Session) -> Json:
    return {
        "session_id": session.name,
        "title": session.title,
        "status": word(AttemptStatus, session.last_status) or None,
        "agent": {"name": session.agent.name, "version": session.agent.version},
        "tier": word(Tier, session.tier),
        "model": session.manifest.engine.model,
        "cwd": session.manifest.root,
        "authority": word(Authority, session.manifest.authority),
        "tools": [tool.name for tool in session.manifest.tools],
        "message_count": session.message_count,
        "usage": to_json(session.usage),
        "created_ms": session.created_ms,
        "updated_ms": session.updated_ms,
    }


def message_json(message: Message) -> Json:
    return {
        "role": word(Role, message.role),
        "text": message.text,
        "tool_calls": [_call_json(call) for call in message.tool_calls],
        "call_id": message.call_id or None,
    }


def attempt_json(attempt: Attempt) -> Json:
    return {
        "attempt_id": attempt.attempt_id,
        "status": word(AttemptStatus, attempt.status),
        "title": attempt.title,
        "text": attempt.text,
        "error": attempt.error or None,
        "usage": to_json(attempt.usage),
        "git": {"changed": [change.path for change in attempt.git.changes]},
    }


def effect_json(effect: Effect) -> Json:
    return {
        "tool_id": effect.effect_id,
        "name": effect.tool,
        "args_text": effect.arguments,
        "summary": one_line(effect.result, _SUMMARY_CHARS),
        "status": word(EffectStatus, effect.status),
        "source": "effect",
    }


def claim_json(claim: Claim) -> Json:
    return {
        "tool_id": claim.call_id,
        "name": claim.title,
        "args_text": claim.arguments,
        "summary": one_line(claim.output, _SUMMARY_CHARS),
        "status": claim.status,
        "source": "claim",
    }


def question_json(approval: Approval) -> Json:
    return {
        "approval_id": approval.approval_id,
        "tool": approval.tool,
        "command": approval.summary,
        "choices": list(CHOICES),
        "expires_ms": approval.expires_ms,
    }


def _call_json(call: ToolCall) -> Json:
    return {"call_id": call.call_id, "name": call.tool, "args_text": call.arguments}
