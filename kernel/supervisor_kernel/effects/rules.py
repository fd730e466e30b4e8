"""Decisions about effects: which moves are legal, and what each authority lets through."""

import enum
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority, PermissionPolicy, ToolKind, ToolSpec, TurnOptions
from supervisor_proto.v1.records_pb2 import Approval, Effect, EffectStatus, WritePlan
from supervisor_proto.v1.tool_host_pb2 import CommandFacts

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


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    # For a command that was judged and may not run unasked: why not, and the flags that would let it.
    objection: str = ""
    flag_to_allow: str = ""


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
_SHELL_SYNTAX = re.compile(r"[;&|<>()`$\x00-\x08\x0a-\x1f\x7f]")
# Inside double quotes, a backtick or a dollar sign before a name or a bracket is still shell syntax.
_QUOTED = re.compile(r""" \\. | '[^']*' | "(?: [^"\\$`] | \\[^$`] | \$(?![\w({\[?]) )*" """, re.VERBOSE)
_ASSIGNMENT = re.compile(r"\w+=")
_FULL_AUTHORITY = "--authority full"
READERS = (
    "any that only reads inside the repository and shows no credential, "
    "such as ls, cat, head, grep, rg, find, sed -n, git status, git log and git diff"
)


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
        if not _words_of_rule(rule):
            raise InvalidArgument(
                f"The allow rule {one_line(rule)!r} could never match. Give a command's first words, such as "
                "'npm test', with no shell operator, redirection or substitution outside quotes.",
                field="allow",
            )


def is_refusal(verdict: Verdict, options: TurnOptions) -> bool:
    return verdict is Verdict.DENY or (verdict is Verdict.ASK and options.unattended)


def is_plainly_allowed(command: str, options: TurnOptions) -> bool:
    """Whether a rule covers a command that needs no parsing. Any other is judged by `decide_command`."""
    return command.strip() in options.allow_exactly or _has_rule(_plain_words(command), options)


def decide_command(facts: CommandFacts, verdict: Verdict, options: TurnOptions) -> Decision:
    """What becomes of a command that authority alone would ask about or deny, as `verdict` says.

    One that only reads is spared a refusal, but never a question. Allow rules spare a question, but never a denial.
    """
    acting = [part for part in facts.parts if not part.only_reads]
    if verdict is Verdict.ASK:
        uncovered = [part for part in acting if not part.known and not _has_rule(part.words, options)]
    else:
        uncovered = acting
    if facts.parts and not uncovered and (acting or is_refusal(verdict, options)):
        return Decision(Verdict.ALLOW)
    objection = uncovered[0].objection if uncovered else facts.objection
    flags = _allow_flags([part.words for part in uncovered]) if verdict is Verdict.ASK else _FULL_AUTHORITY
    return Decision(verdict, objection, flags)


def describe_allowed(options: TurnOptions) -> str:
    ways = [f"exactly `{command}`" for command in options.allow_exactly]
    ways += [f"one that starts with `{rule}`" for rule in options.allow]
    return (
        f"The commands that you may run: {'; '.join([*ways, READERS])}. You may join them with `&&`, `;` and pipes, "
        "and use `cd` and `2>&1`, but no variable, substitution, loop or redirection to a file."
    )


def flag_to_allow(kind: ToolKind.ValueType, summary: str) -> str:
    """The narrowest flag that would have let this through unasked, as far as can be told without parsing it.

    An approval's own `flag_to_allow` is better, but records from 0.1.0 have none.
    """
    if kind == COMMAND:
        return _allow_flags([_plain_words(summary)])
    return "--authority edit" if kind == WRITE else _FULL_AUTHORITY


def can_be_always(approval: Approval) -> bool:
    """Any other kind of request, such as one for a path outside the root, has no like that is safe to name."""
    return approval.kind in (READ, WRITE, COMMAND)


def covers(standing: Approval, asked: Approval) -> bool:
    """Whether a person's "always" to one request also answers another."""
    if (standing.kind, standing.tool) != (asked.kind, asked.tool):
        return False
    return asked.kind != COMMAND or (standing.summary, standing.directory) == (asked.summary, asked.directory)


def _has_rule(words: Sequence[str], options: TurnOptions) -> bool:
    return any(rule and list(words[: len(rule)]) == rule for rule in map(_words_of_rule, options.allow))


def _allow_flags(commands: Sequence[Sequence[str]]) -> str:
    rules = [shlex.join(_first_words(words)) for words in commands]
    # A rule for `cd` would cover one that leaves the repository, and does not say what is run there.
    if not rules or not all(rules) or any(words[0] == "cd" for words in commands):
        return _FULL_AUTHORITY
    return " ".join(f"--allow {shlex.quote(rule)}" for rule in dict.fromkeys(rules))


def _first_words(words: Sequence[str]) -> Sequence[str]:
    """The program, with its verb or module if it has one: `npm test`, `python -m pytest`, `CI=1 make`."""
    program = next((at for at, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
    following = words[program + 1] if program + 1 < len(words) else ""
    return words[: program + (3 if following == "-m" else 2 if following.isalpha() else 1)]


def _words_of_rule(rule: str) -> list[str]:
    return [] if _SHELL_SYNTAX.search(_QUOTED.sub("", rule.strip(" \t\n"))) else _split(rule)


def _plain_words(command: str) -> list[str]:
    return [] if _SHELL_SYNTAX.search(command.strip(" \t\n")) else _split(command)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text.strip(" \t\n"))
    except ValueError:
        return []


def finding(plan: WritePlan, sha256_now: str | None) -> EffectStatus.ValueType:
    """What the disk says about a write that gave no receipt."""
    if sha256_now == plan.sha256_intended:
        return RESOLVED_APPLIED
    return RESOLVED_NOT_APPLIED if sha256_now == plan.sha256_before else OUTCOME_UNKNOWN
