"""Decisions about effects: which moves are legal, and what each authority lets through."""

import enum
import re
import shlex
from collections.abc import Iterable, Sequence

from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority, PermissionPolicy, ToolKind, ToolSpec, TurnOptions
from supervisor_proto.v1.records_pb2 import Effect, EffectStatus, WritePlan

NEW = EffectStatus.EFFECT_STATUS_UNSPECIFIED
PLANNED = EffectStatus.EFFECT_STATUS_PLANNED
AWAITING_APPROVAL = EffectStatus.EFFECT_STATUS_AWAITING_APPROVAL
DISPATCHED = EffectStatus.EFFECT_STATUS_DISPATCHED
SUCCEEDED = EffectStatus.EFFECT_STATUS_SUCCEEDED
FAILED = EffectStatus.EFFECT_STATUS_FAILED
DENIED = EffectStatus.EFFECT_STATUS_DENIED
CANCELLED = EffectStatus.EFFECT_STATUS_CANCELLED
OUTCOME_UNKNOWN = EffectStatus.EFFECT_STATUS_OUTCOME_UNKNOWN
RESOLVED_APPLIED = EffectStatus.EFFECT_STATUS_RESOLVED_APPLIED
RESOLVED_NOT_APPLIED = EffectStatus.EFFECT_STATUS_RESOLVED_NOT_APPLIED

TRANSITIONS = {
    NEW: {PLANNED, AWAITING_APPROVAL, DISPATCHED, FAILED, DENIED},
    AWAITING_APPROVAL: {PLANNED, DENIED, CANCELLED},
    PLANNED: {DISPATCHED, FAILED, CANCELLED},
    DISPATCHED: {SUCCEEDED, FAILED, OUTCOME_UNKNOWN},
    # Never back to DISPATCHED: the tool may have acted, so only evidence or a person moves it on.
    OUTCOME_UNKNOWN: {RESOLVED_APPLIED, RESOLVED_NOT_APPLIED},
}
OPEN = {PLANNED, AWAITING_APPROVAL, DISPATCHED}
PENDING = {DISPATCHED, OUTCOME_UNKNOWN}
RETRIABLE = {FAILED, DENIED, CANCELLED, OUTCOME_UNKNOWN, RESOLVED_NOT_APPLIED}

READ, WRITE, COMMAND = ToolKind.TOOL_KIND_READ, ToolKind.TOOL_KIND_WRITE, ToolKind.TOOL_KIND_COMMAND
MUTATING = {WRITE, COMMAND}
DELEGATING = {ToolKind.TOOL_KIND_DELEGATE, ToolKind.TOOL_KIND_DELEGATE_IN_BACKGROUND}


class Verdict(enum.Enum):
    ALLOW = enum.auto()
    ASK = enum.auto()
    DENY = enum.auto()


# For writes, and for commands and everything else. Reading and delegating are always allowed.
_VERDICTS = {
    Authority.AUTHORITY_READ_ONLY: (Verdict.DENY, Verdict.DENY),
    Authority.AUTHORITY_ASK: (Verdict.ASK, Verdict.ASK),
    Authority.AUTHORITY_EDIT: (Verdict.ALLOW, Verdict.ASK),
    Authority.AUTHORITY_FULL: (Verdict.ALLOW, Verdict.ALLOW),
}
_OVERRIDES = {
    PermissionPolicy.PERMISSION_POLICY_DENY: Verdict.DENY,
    PermissionPolicy.PERMISSION_POLICY_ASK: Verdict.ASK,
    PermissionPolicy.PERMISSION_POLICY_ALLOW: Verdict.ALLOW,
}
# Refused even inside quotes: to judge them there we would have to parse exactly as the shell does.
_SHELL_SYNTAX = re.compile(r"[;&|<>()`$\x00-\x08\x0a-\x1f\x7f]")


def check_transition(effect: Effect, status: EffectStatus.ValueType) -> None:
    if status not in TRANSITIONS.get(effect.status, ()):
        now, wanted = word(EffectStatus, effect.status), word(EffectStatus, status)
        raise WrongStatus(f"Effect {effect.effect_id[:8]} is {now}, so it cannot become {wanted}. Nothing was changed.")


def check_retriable(effect: Effect) -> None:
    name = f"Effect {effect.effect_id[:8]}"
    if effect.retried_as:
        raise WrongStatus(f"{name} was already retried, as {effect.retried_as[:8]}. Retry that one if need be.")
    if effect.status not in RETRIABLE:
        raise WrongStatus(f"{name} is {word(EffectStatus, effect.status)}, so there is nothing to retry.")
    if effect.kind != READ and effect.kind not in MUTATING:
        raise WrongStatus(
            f"{name} cannot be retried: {one_line(effect.tool)} is not a file or shell tool of its session."
        )


def verdict(
    authority: Authority.ValueType,
    kind: ToolKind.ValueType,
    override: PermissionPolicy.ValueType = PermissionPolicy.PERMISSION_POLICY_UNSPECIFIED,
) -> Verdict:
    if override in _OVERRIDES:
        return _OVERRIDES[override]
    if kind == READ or kind in DELEGATING:
        return Verdict.ALLOW
    for_writes, for_the_rest = _VERDICTS[authority]
    return for_writes if kind == WRITE else for_the_rest


def catalog(tools: Iterable[ToolSpec], authority: Authority.ValueType, only: Sequence[str]) -> list[ToolSpec]:
    """The tools that a new session is offered."""
    offered = [tool for tool in tools if verdict(authority, tool.kind) is not Verdict.DENY]
    names = [tool.name for tool in offered]
    if missing := [name for name in only if name not in names]:
        raise InvalidArgument(
            f"There is no tool {one_line(missing[0])!r} under {word(Authority, authority)} authority. "
            f"Choose from: {', '.join(names) or 'none, since this agent brings its own'}.",
            field="tools",
        )
    return [tool for tool in offered if not only or tool.name in only]


def check_allow_rules(allow: Iterable[str]) -> None:
    for rule in allow:
        if not _plain_words(rule):
            raise InvalidArgument(
                f"The allow rule {one_line(rule)!r} could never match. Give a command's first words, such as "
                "'npm test', with no shell operator, redirection or substitution.",
                field="allow",
            )


def is_allowed_by_rule(command: str, allow: Iterable[str]) -> bool:
    words = _plain_words(command)
    return any(rule and words[: len(rule)] == rule for rule in map(_plain_words, allow))


def describe_allowed(options: TurnOptions) -> str:
    ways = [f"exactly `{command}`" for command in options.allow_exactly]
    ways += [f"one that starts with `{rule}` and has no shell operator" for rule in options.allow]
    return f"The commands that you may run: {'; '.join(ways)}." if ways else "You may run no commands."


def flag_to_allow(kind: ToolKind.ValueType, summary: str) -> str:
    """The narrowest flag that would have let this through unasked."""
    if kind == COMMAND and (words := _plain_words(summary)):
        has_verb = len(words) > 1 and words[1].isalpha()
        return f"--allow {shlex.quote(shlex.join(words[: 1 + has_verb]))}"
    return "--authority edit" if kind == WRITE else "--authority full"


def _plain_words(command: str) -> list[str]:
    command = command.strip(" \t\n")
    try:
        return [] if _SHELL_SYNTAX.search(command) else shlex.split(command)
    except ValueError:
        return []


def finding(plan: WritePlan, sha256_now: str | None) -> EffectStatus.ValueType:
    """What the disk says about a write that gave no receipt."""
    if sha256_now == plan.sha256_intended:
        return RESOLVED_APPLIED
    return RESOLVED_NOT_APPLIED if sha256_now == plan.sha256_before else OUTCOME_UNKNOWN
