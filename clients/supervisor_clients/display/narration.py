"""A session's log as lines for a person, live or afterwards."""

from typing import Any

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, colour_of, print_summary, say, short
from supervisor_proto.runtime.records.json_form import parse_arguments
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import (
    ROLE_USER,
    TOOL_KIND_COMMAND,
    TOOL_KIND_READ,
    TOOL_KIND_WRITE,
    Claim,
    Tier,
    Usage,
)
from supervisor_proto.v1.git_pb2 import ChangeKind, GitEvidence
from supervisor_proto.v1.records_pb2 import (
    Approval,
    ApprovalStatus,
    Attempt,
    AttemptStatus,
    Delegation,
    DelegationStatus,
    Effect,
    EffectStatus,
    LogEntry,
)

_MOST_CHANGES = 20
_TELLING_ARGUMENTS = ("command", "pattern", "goal", "path", "file_path", "filePath", "url", "branch", "commit")


def gist(arguments: str) -> str:
    """The one argument that says what a call is about."""
    parsed = parse_arguments(arguments)
    if not isinstance(parsed, dict):
        return one_line(arguments)
    return one_line(
        next((str(parsed[key]) for key in _TELLING_ARGUMENTS if parsed.get(key)), arguments if parsed else "")
    )


def describe_call(effect: Effect) -> str:
    return f"{one_line(effect.tool)} {gist(effect.arguments)}".strip()


def describe_agent(attempt: Attempt) -> str:
    return f"{attempt.agent.name} {attempt.agent.version}".strip()


def describe_always(approval: Approval) -> str:
    """All that "always" allows, in answer to this. Empty if it can only be allowed once."""
    tool = one_line(approval.tool)
    if approval.kind == TOOL_KIND_COMMAND:
        return "exactly this command" + (f" in {one_line(approval.directory, 300)}" if approval.directory else "")
    if approval.kind == TOOL_KIND_WRITE:
        return f"`{tool}` on any file inside the root, other than credentials"
    if approval.kind == TOOL_KIND_READ:
        return f"`{tool}` on any file inside the repository, other than credentials"
    return ""


def how_to_answer(approval: Approval) -> str:
    allow = f"agent-supervisor approval allow {short(approval.approval_id)}"
    return on_state_file(f"Waiting. Answer with `{allow}`, or `deny`.")


def describe_usage(usage: Usage) -> str:
    cost = f", ${usage.cost_microusd / 1e6:.4f}" if usage.cost_microusd else ""
    if usage.estimated_microusd:
        cost += " (estimated)"
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def describe_git(git: GitEvidence) -> list[str]:
    if git.error:
        return [f"Git evidence is missing: {git.error}"]
    lines = [
        f"Git shows {word(ChangeKind, change.kind)}: {one_line(change.path, 300)}"
        for change in git.changes[:_MOST_CHANGES]
    ]
    if len(git.changes) > _MOST_CHANGES:
        lines.append(f"Git shows {len(git.changes) - _MOST_CHANGES:,} more changed files")
    lines += [f"Git shows commit {short(commit.id)}: {commit.subject}" for commit in git.commits[:_MOST_CHANGES]]
    if git.head_before != git.head_after and not git.commits:
        lines.append(f"Git shows HEAD moved from {short(git.head_before)} to {short(git.head_after)}")
    if git.truncated:
        lines.append("Git evidence is incomplete: there were too many changes to record")
    return lines or (["Git shows no change"] if git.in_repository else [])


class Narrator:
    """Live, the agent's words alone go to stdout, so that they can be piped. Otherwise everything does, in full."""

    def __init__(self, *, live: bool, show_text: bool = True, root: str = "") -> None:
        self._live, self._show_text = live, show_text
        # Paths under it are shown relative to it.
        self._root = root
        self._mid_line = ""
        self._last_claim = self._attempt_id = ""

    def tell(self, entry: LogEntry) -> None:
        match entry.WhichOneof("entry"):
            case "text" if self._show_text:
                self._stream("text", entry.text)
            case "reasoning" if not self._live:
                self._stream("reasoning", entry.reasoning)
            case "input" if entry.input.role == ROLE_USER and not self._live:
                self.line("\n".join(f"> {line}" for line in entry.input.text.splitlines()), bold=True)
            case "input" if entry.input.role != ROLE_USER:
                self.line(entry.input.text, dim=True)
            case "effect":
                self._effect(entry.effect)
            case "claim":
                self._claim(entry.claim)
            case "approval":
                self._approval(entry.approval)
            case "delegation":
                self._delegation(entry.delegation)
            case "job":
                self.line(f"== {entry.job.status}: {entry.job.reason}", fg=colour_of(entry.job.status), bold=True)
            case "notice":
                self.line(f"! {entry.notice}", fg="yellow")
            case "diagnostic" if not self._live:
                self.line(f"[agent log] {one_line(entry.diagnostic, 500)}", dim=True)
            case "attempt" if entry.attempt.ended_ms:
                self._ending(entry.attempt)
            case "attempt" if not (self._live or entry.attempt.is_own_command) and entry.attempt_id != self._attempt_id:
                self._attempt_id = entry.attempt_id
                self.line(f"-- attempt {short(entry.attempt_id)}, {clock_time(entry.at_ms)}", dim=True)

    def line(self, text: str, **style: Any) -> None:
        self.end_line()
        say(text, err=self._live, **style)

    def end_line(self) -> None:
        if self._mid_line:
            say()
            self._mid_line = ""

    def _relative(self, text: str) -> str:
        return text.replace(f"{self._root}/", "") if self._root else text

    def _stream(self, kind: str, text: str) -> None:
        if kind != self._mid_line:
            self.end_line()
        say(text, nl=False, dim=kind == "reasoning")
        self._mid_line = "" if text.endswith("\n") else kind

    def _effect(self, effect: Effect) -> None:
        status = word(EffectStatus, effect.status)
        # A read is over at once, and an approval speaks for itself.
        if status in ("planned", "awaiting_approval") or (status == "dispatched" and effect.kind == TOOL_KIND_READ):
            return
        shown = "running" if status == "dispatched" else status
        why = one_line(effect.result.rpartition("\n")[2], 200).strip("[]") if status == "failed" else ""
        why = f"by {effect.resolved_by}" if effect.resolved_by else why
        self.line(f"* {describe_call(effect)}: {shown}{f' ({why})' if why else ''}", fg=colour_of(status))

    def _claim(self, claim: Claim) -> None:
        about = gist(self._relative(claim.arguments))
        title = "" if about.endswith(self._relative(claim.title)) else one_line(self._relative(claim.title))
        text = f"~ agent says: {' '.join(filter(None, [title, about]))}: {one_line(claim.status)}"
        if claim.status != "pending" and text != self._last_claim:
            self._last_claim = text
            self.line(text, dim=True)

    def _approval(self, approval: Approval) -> None:
        status = word(ApprovalStatus, approval.status)
        what = f"{approval.tool} {one_line(self._relative(approval.summary), 80)}"
        if status == "pending":
            self.line(f"? approval {short(approval.approval_id)}: {approval.tool}", fg="yellow", bold=True)
            print_summary(approval.summary, err=self._live)
        elif approval.covered_by:
            self.line(f"? {what}: allowed always, by approval {short(approval.covered_by)}", fg=colour_of(status))
        elif approval.answered_by == "policy":
            self.line(f"? {what}: {status} by policy", fg=colour_of(status))
        else:
            by = f" by {approval.answered_by}" if approval.answered_by else ""
            by += ", always for this session" if approval.always else ""
            self.line(f"? approval {short(approval.approval_id)}: {status}{by}", fg=colour_of(status))

    def _delegation(self, delegation: Delegation) -> None:
        status = word(DelegationStatus, delegation.status)
        if delegation.background and status != "queued":
            self.line(
                f"* child {short(delegation.delegation_id)} ({one_line(delegation.goal, 60)}): {status}",
                fg=colour_of(status),
            )

    def _ending(self, attempt: Attempt) -> None:
        status = word(AttemptStatus, attempt.status)
        # A check's effect has said all there is to say.
        if attempt.is_own_command and not attempt.error:
            return
        for text in describe_git(attempt.git):
            self.line(text, fg="blue")
        facts = [
            f"{describe_agent(attempt)} ({word(Tier, attempt.tier)})",
            describe_usage(attempt.usage),
            f"session {attempt.session}",
        ]
        self.line(f"{status}: {attempt.error}" if attempt.error else status, fg=colour_of(status), bold=True)
        self.line("; ".join(facts), dim=True)
