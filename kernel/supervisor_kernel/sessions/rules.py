"""Decisions about sessions and attempts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Frozen, InvalidArgument, LimitExceeded
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import (
    ROLE_ASSISTANT,
    ROLE_TOOL,
    Authority,
    Binding,
    Compaction,
    EngineSpec,
    FailureKind,
    Manifest,
    Message,
    Question,
    TurnOptions,
    Worker,
)
from supervisor_proto.v1.engine_pb2 import DescribeEngineResponse
from supervisor_proto.v1.records_pb2 import (
    ATTEMPT_STATUS_COMPLETED,
    ATTEMPT_STATUS_FAILED,
    ATTEMPT_STATUS_INTERRUPTED,
    ATTEMPT_STATUS_OUTCOME_UNKNOWN,
    ATTEMPT_STATUS_RUNNING,
    Attempt,
    AttemptStatus,
    LogEntry,
)
from supervisor_proto.v1.sandbox_pb2 import BLOCK_KIND_HOST, Block, Sandbox
from supervisor_proto.v1.sessions_pb2 import SessionSettings

# That of a session from before there was a choice.
_FIRST_API = "chat"
LEASE_EXPIRED = "The engine sent no heartbeat, and the attempt's lease expired."
# Failures that are no fault of the agent's. A job spends no attempt on one.
TURNED_AWAY = {
    FailureKind.FAILURE_KIND_AUTHENTICATION,
    FailureKind.FAILURE_KIND_DISK_FULL,
    FailureKind.FAILURE_KIND_OUT_OF_CREDIT,
    FailureKind.FAILURE_KIND_OUTAGE,
    FailureKind.FAILURE_KIND_RATE_LIMITED,
    FailureKind.FAILURE_KIND_UNREACHABLE,
}


@dataclass(frozen=True)
class Ending:
    """How an attempt's work came to an end. `final_ending` has the last word on it."""

    status: AttemptStatus.ValueType
    error: str = ""
    failure: FailureKind.ValueType = FailureKind.FAILURE_KIND_UNSPECIFIED
    messages: Sequence[Message] = ()
    binding: Binding | None = None
    compaction: Compaction | None = None
    retry_at_ms: int = 0
    nothing_at_address: bool = False
    questions: Sequence[Question] = ()
    # From its sandbox.
    blocks: Sequence[Block] = ()
    notices: Sequence[str] = ()


def failed(error: str, failure: FailureKind.ValueType = FailureKind.FAILURE_KIND_UNSPECIFIED) -> Ending:
    return Ending(ATTEMPT_STATUS_FAILED, error, failure)


def lost(error: str) -> Ending:
    return Ending(ATTEMPT_STATUS_OUTCOME_UNKNOWN, error)


def interrupted(reason: str) -> Ending:
    return Ending(ATTEMPT_STATUS_INTERRUPTED, reason)


def final_ending(attempt: Attempt, reported: Ending, *, lease_expired: bool, left_unknown_effect: bool) -> Ending:
    if reported.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN or reported.failure == FailureKind.FAILURE_KIND_TIER_BROKEN:
        return reported
    if left_unknown_effect:
        return lost("A tool was dispatched and gave no receipt.")
    if attempt.stop_reason:  # A stop that is on record beats a success that arrives after it.
        return interrupted(attempt.stop_reason)
    if lease_expired and reported.status == ATTEMPT_STATUS_COMPLETED:
        return lost(LEASE_EXPIRED)
    return reported


def blamed_on_sandbox(ending: Ending) -> Ending:
    """For a model that has never answered. If its host was refused, to wait as for an outage would waste the night."""
    hosts = [block for block in ending.blocks if block.kind == BLOCK_KIND_HOST]
    if ending.status != ATTEMPT_STATUS_FAILED or not hosts:
        return ending
    return replace(failed(f"{describe_blocks(hosts[:3])} {ending.error}"), nothing_at_address=True)


def login_key(described: DescribeEngineResponse) -> str:
    engine, worker = described.engine, described.worker
    address = engine.address or engine.base_url or described.endpoint
    return " ".join([engine.kind, address, worker.command, worker.api_key_env])


def engine_key(described: DescribeEngineResponse) -> str:
    """One model can be overloaded or used up while another at the same address is not."""
    return f"{login_key(described)} {described.engine.model}"


def is_an_answer(entry: LogEntry) -> bool:
    """Input tokens alone are none: a stream can open, and then say only that the model is overloaded."""
    return entry.WhichOneof("entry") in ("text", "reasoning", "claim") or entry.usage.output_tokens > 0


def turn_of(attempt: Attempt) -> str:
    return attempt.turn_id or attempt.attempt_id


def fence(attempt: Attempt, session_generation: int, lease_expires_ms: int | None, lease_clock_ms: int) -> str:
    """Why this attempt may no longer write, or nothing if it may."""
    if attempt.generation != session_generation:
        return "A later attempt has superseded this one."
    if attempt.status != ATTEMPT_STATUS_RUNNING:
        return "The attempt has ended."
    if lease_expires_ms is not None and lease_clock_ms >= lease_expires_ms:
        return LEASE_EXPIRED
    return ""


def flaw_in_turn(messages: Sequence[Message]) -> str:
    """Why an engine's messages would leave a conversation that model servers reject, or nothing."""
    unanswered: list[str] = []
    for message in messages:
        if message.role == ROLE_TOOL and message.call_id in unanswered:
            unanswered.remove(message.call_id)
        elif message.role == ROLE_ASSISTANT and not unanswered:
            unanswered = [call.call_id for call in message.tool_calls]
        else:
            return "it sent a message out of order, or in a role that is not its own"
    return "it left a tool call without a result" if unanswered else ""


def check_name(name: str) -> None:
    if not re.fullmatch(rf"\w[\w.-]{{0,{limits.NAME_CHARS - 1}}}", name):
        raise InvalidArgument(
            f"{one_line(name)!r} cannot name a session. Use up to {limits.NAME_CHARS} letters, digits, "
            "'-', '_' and '.', starting with a letter or digit.",
            field="name",
        )


def check_attempt_id(attempt_id: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9-]{8,64}", attempt_id):
        raise InvalidArgument("An attempt's id is 8 to 64 letters, digits and dashes.", field="attempt_id")


def check_prompt(prompt: str) -> None:
    if not prompt.strip():
        raise InvalidArgument("The prompt is empty.", field="prompt")
    if len(prompt.encode()) > limits.PROMPT_BYTES:
        raise LimitExceeded(f"The prompt is over the limit of {limits.PROMPT_BYTES // limits.MIB} MiB.", field="prompt")


def check_resumable(name: str, manifest: Manifest, wanted: SessionSettings) -> None:
    """Refuse to resume a session with a setting other than the one that it was made with."""
    engine = manifest.engine
    tools = ", ".join(sorted(tool.name for tool in manifest.tools))
    for field, frozen, asked in [
        ("root", manifest.root, wanted.root),
        ("engine", engine.kind, wanted.engine.kind),
        ("engine address", engine.address, wanted.engine.address),
        ("provider", engine.provider, wanted.engine.provider),
        ("base URL", engine.base_url, wanted.engine.base_url),
        ("API", engine.api or _FIRST_API, wanted.engine.api),
        ("model", engine.model, wanted.engine.model),
        ("reasoning", engine.reasoning, wanted.engine.reasoning),
        ("tools", "its own" if engine.own_tools else "ours", "its own" if wanted.engine.own_tools else ""),
        ("authority", word(Authority, manifest.authority), word(Authority, wanted.authority)),
        ("system prompt", manifest.system_prompt, wanted.system_prompt),
        ("tool catalog", tools, ", ".join(sorted(set(wanted.tools)))),
    ]:
        if asked and asked != frozen:
            raise Frozen(
                f"The {field} of session {name} is frozen as {one_line(frozen, 200)!r}, not {one_line(asked, 200)!r}. "
                "Leave that setting out, or start a new session.",
                field=field.lower().replace(" ", "_"),
            )


def sandbox_on_resuming(name: str, own: Sandbox, wanted: Sandbox) -> Sandbox:
    """A session's authority was chosen with its sandbox in mind, so that can be neither put on nor taken off."""
    if wanted.HasField("enabled") and wanted.enabled != own.enabled:
        raise Frozen(
            f"Session {name} is frozen {'with' if own.enabled else 'without'} a sandbox. "
            "Leave that setting out, or start a new session.",
            field="sandbox",
        )
    return overlaid_sandbox(own, wanted)


def overlaid_sandbox(under: Sandbox, over: Sandbox) -> Sandbox:
    """It allows what either does."""
    if over.HasField("enabled") and not over.enabled:
        return Sandbox()
    return Sandbox(
        enabled=over.enabled or under.enabled or None,
        write=dict.fromkeys([*under.write, *over.write]),
        read=dict.fromkeys([*under.read, *over.read]),
        hosts=dict.fromkeys([*under.hosts, *over.hosts]),
    )


def check_sandbox(sandbox: Sandbox, engine: EngineSpec) -> None:
    if not sandbox.enabled and (sandbox.write or sandbox.read or sandbox.hosts):
        raise InvalidArgument("--sandbox-write, --sandbox-read and --sandbox-host need --sandbox.", field="sandbox")
    if not sandbox.enabled and engine.own_tools:
        raise InvalidArgument("This agent may use its own tools only in a sandbox. Add --sandbox.", field="sandbox")
    if len(sandbox.write) + len(sandbox.read) + len(sandbox.hosts) > limits.SANDBOX_ALLOWANCES:
        raise LimitExceeded(
            f"A sandbox may allow {limits.SANDBOX_ALLOWANCES} paths and hosts at most.", field="sandbox"
        )


def with_defaults(settings: SessionSettings, defaults: SessionSettings) -> SessionSettings:
    return SessionSettings(
        root=settings.root or defaults.root,
        engine=overlaid_engine(defaults.engine, settings.engine),
        worker=overlaid_worker(defaults.worker, settings.worker),
        authority=settings.authority or defaults.authority or Authority.AUTHORITY_READ_ONLY,
        system_prompt=settings.system_prompt or defaults.system_prompt,
        tools=settings.tools or defaults.tools,
        sandbox=overlaid_sandbox(defaults.sandbox, settings.sandbox),
    )


def overlaid_engine(under: EngineSpec, over: EngineSpec) -> EngineSpec:
    engine = EngineSpec()
    engine.MergeFrom(under)
    engine.MergeFrom(over)
    return engine


def overlaid_worker(under: Worker, over: Worker) -> Worker:
    worker = Worker()
    worker.MergeFrom(under)
    if over.agent or over.command:
        worker.agent = worker.command = ""
    if over.agent or over.command or over.args:
        del worker.args[:]
    worker.MergeFrom(over)
    return worker


def filled_options(options: TurnOptions) -> TurnOptions:
    filled = TurnOptions(
        approval_timeout_ms=limits.APPROVAL_TIMEOUT_MS,
        max_model_calls=limits.MODEL_CALLS_PER_TURN,
        idle_timeout_ms=limits.IDLE_TIMEOUT_MS,
        lease_ms=limits.LEASE_MS,
    )
    filled.MergeFrom(options)
    if max(filled.approval_timeout_ms, filled.idle_timeout_ms, filled.lease_ms) > limits.DURATION_MS_MAX:
        raise LimitExceeded("A timeout may be ten years at most.", field="options")
    filled.lease_ms = max(filled.lease_ms, limits.LEASE_MS_MIN)
    return filled
