"""What a child is given, and what its parent is told."""

import json

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, ROLE_SUPERVISOR, Manifest, Message, ToolKind, ToolSpec
from supervisor_proto.v1.records_pb2 import AttemptStatus, Delegation, DelegationStatus, EffectStatus

TOOL_NAME = "delegate_task"

QUEUED = DelegationStatus.DELEGATION_STATUS_QUEUED
RUNNING = DelegationStatus.DELEGATION_STATUS_RUNNING
COMPLETED = DelegationStatus.DELEGATION_STATUS_COMPLETED
FAILED = DelegationStatus.DELEGATION_STATUS_FAILED
CANCELLED = DelegationStatus.DELEGATION_STATUS_CANCELLED
OUTCOME_UNKNOWN = DelegationStatus.DELEGATION_STATUS_OUTCOME_UNKNOWN

# Nothing leads back to QUEUED or RUNNING: a child is never run twice.
TRANSITIONS = {
    DelegationStatus.DELEGATION_STATUS_UNSPECIFIED: {QUEUED},
    QUEUED: {RUNNING, FAILED, CANCELLED},
    RUNNING: {COMPLETED, FAILED, CANCELLED, OUTCOME_UNKNOWN},
}
UNFINISHED = {QUEUED, RUNNING}

STATUS_AFTER_ATTEMPT = {
    AttemptStatus.ATTEMPT_STATUS_COMPLETED: COMPLETED,
    AttemptStatus.ATTEMPT_STATUS_FAILED: FAILED,
    AttemptStatus.ATTEMPT_STATUS_INTERRUPTED: CANCELLED,
    AttemptStatus.ATTEMPT_STATUS_OUTCOME_UNKNOWN: OUTCOME_UNKNOWN,
}
EFFECT_STATUS = {
    COMPLETED: EffectStatus.EFFECT_STATUS_SUCCEEDED,
    FAILED: EffectStatus.EFFECT_STATUS_FAILED,
    CANCELLED: EffectStatus.EFFECT_STATUS_FAILED,
    OUTCOME_UNKNOWN: EffectStatus.EFFECT_STATUS_OUTCOME_UNKNOWN,
}

_SCHEMA = {
    "type": "object",
    "properties": {
        "goal": {"type": "string", "description": "What the child should find out or work out."},
        "context": {"type": "string", "description": "What it needs to know. It cannot see this conversation."},
    },
    "required": ["goal"],
}


def tool_spec(*, background: bool) -> ToolSpec:
    when = (
        "Returns at once. The child's summary arrives with the user's next message, so do not wait for it."
        if background
        else "Waits for the child and returns its summary."
    )
    return ToolSpec(
        name=TOOL_NAME,
        description=f"Hand a self-contained task to a child agent that can only read the workspace. {when}",
        arguments_schema=json.dumps(_SCHEMA),
        kind=ToolKind.TOOL_KIND_DELEGATE_IN_BACKGROUND if background else ToolKind.TOOL_KIND_DELEGATE,
    )


def parse_task(arguments: str) -> tuple[str, str]:
    """The goal and the context."""
    try:
        task = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"Invalid arguments for {TOOL_NAME}: not valid JSON ({error}).") from None
    goal, context = (task.get("goal"), task.get("context") or "") if isinstance(task, dict) else (None, "")
    if not isinstance(goal, str) or not goal.strip() or not isinstance(context, str):
        raise InvalidArgument(f"Invalid arguments for {TOOL_NAME}: give a `goal`, and `context` if any, as text.")
    return storable(goal), storable(context)


def child_manifest(parent: Manifest) -> Manifest:
    return Manifest(
        root=parent.root,
        engine=parent.engine,
        authority=AUTHORITY_READ_ONLY,
        system_prompt=parent.system_prompt,
        tools=[tool for tool in parent.tools if tool.kind == ToolKind.TOOL_KIND_READ],
    )


def child_prompt(delegation: Delegation) -> str:
    closing = (
        "Another agent has delegated this task to you, and will see only your final message. "
        f"Make that a summary of what you found, in under {limits.CHILD_SUMMARY_BYTES // 8} words."
    )
    parts = [delegation.goal, delegation.context and f"Context:\n{delegation.context}", closing]
    return "\n\n".join(filter(None, parts))


def result_text(delegation: Delegation) -> str:
    if delegation.status == COMPLETED:
        return delegation.summary or "The child finished without a summary."
    return f"The child gave no result ({word(DelegationStatus, delegation.status)}): {delegation.summary}"


def result_message(delegation: Delegation) -> Message:
    heading = (
        f"[Supervisor] Delegated task {delegation.delegation_id[:8]} ({one_line(delegation.goal)}) has ended. "
        "What follows is the child's report, not the user's words."
    )
    return Message(role=ROLE_SUPERVISOR, text=f"{heading}\n{result_text(delegation)}")
