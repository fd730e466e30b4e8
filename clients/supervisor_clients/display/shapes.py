"""The JSON of records, where it differs from their plain form. Programs rely on these keys."""

from typing import Any

from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.v1.git_pb2 import GitEvidence
from supervisor_proto.v1.records_pb2 import Approval, Attempt, Session

Json = dict[str, Any]


def git_json(git: GitEvidence) -> Json:
    return {"changed": [change.path for change in git.changes], **to_json(git)}


def attempt_json(attempt: Attempt) -> Json:
    return to_json(attempt) | {"error": attempt.error or None, "git": git_json(attempt.git)}


def session_json(session: Session) -> Json:
    shape = to_json(session)
    engine = shape["manifest"].pop("engine")
    shape["manifest"] |= {"engine": engine.pop("kind"), "engine_address": engine.pop("address"), **engine}
    return shape


def approval_json(approval: Approval) -> Json:
    return to_json(approval) | {"effect_id": approval.effect_id or None}
