"""What a report says, and in which order, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from supervisor_clients.display.narration import describe_usage
from supervisor_clients.reports import facts
from supervisor_proto.runtime.records import job_groups
from supervisor_proto.runtime.records import job_status as status
from supervisor_proto.runtime.records.usage import add_usage
from supervisor_proto.runtime.text import visible
from supervisor_proto.runtime.words import count, spoken, word
from supervisor_proto.v1.actions_pb2 import VERB_MERGE_JOB
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.inbox_pb2 import InboxItem
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus

# Nothing in these is a surprise, so each entry gets a line or two.
_BRIEF = (job_groups.PROVEN, job_groups.RUNNING, job_groups.QUEUED, job_groups.LANDED, job_groups.CANCELLED)


@dataclass(frozen=True)
class Entry:
    name: str
    status: str
    reason: str
    # The commands to choose from.
    next: list[str]
    claim: str = ""
    check: str = ""
    tests: str = ""
    diff: str = ""
    spend: str = ""
    flags: list[str] = field(default_factory=list)
    # The end of a failed set-up's output.
    output: str = ""
    # What its waiting approvals would allow.
    asked: str = ""
    can_be_merged: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    tone: str
    entries: list[Entry]
    is_brief: bool


@dataclass(frozen=True)
class Outline:
    title: str
    counts: list[tuple[str, int]]
    spend: str
    footnote: str
    sections: list[Section]

    @property
    def summary(self) -> str:
        listed = ", ".join(f"{number} {name}" for name, number in self.counts)
        return f"{count(sum(number for _, number in self.counts), 'job')}: {listed}." if listed else "No jobs ran."


def outline(jobs: Sequence[Job], inbox: Sequence[InboxItem], since_ms: int, now_ms: int) -> Outline:
    entries: dict[job_groups.Group, list[Entry]] = {group: [] for group in job_groups.IN_ORDER}
    usage = Usage()
    approvals = [item for item in inbox if item.kind == "approval"]
    for job in jobs:
        its_approvals = [item for item in approvals if item.session == job.session]
        entries[job_groups.group_of(job)].append(_entry(job, its_approvals))
        add_usage(usage, job.usage)
    shown, sessions = {job.job_id for job in jobs}, {job.session for job in jobs}
    entries[job_groups.NEEDS_YOU] += [
        Entry(item.title, spoken(item.status), _reason_of(item), _commands_of([item]), asked=item.asked)
        for item in inbox
        if not (item.jobs and shown.issuperset(item.jobs)) and not (item in approvals and item.session in sessions)
    ]
    unpriced = [job.handle for job in jobs if job.is_unpriced]
    counts = Counter(spoken(word(JobStatus, job.status)) for job in jobs)
    return Outline(
        title=f"Jobs since {datetime.fromtimestamp((now_ms - since_ms) / 1000):%a %d %b %Y, %H:%M}",
        counts=counts.most_common(),
        spend=describe_usage(usage) + (" (not all priced)" if unpriced and usage.cost_microusd else ""),
        footnote=f"No price is known for some or all of the tokens of: {', '.join(unpriced)}." if unpriced else "",
        sections=[
            Section(group.title, group.colour, listed, group in _BRIEF) for group, listed in entries.items() if listed
        ],
    )


def _reason_of(item: InboxItem) -> str:
    """An approval's detail is its tool and the start of what it asks, which is shown whole."""
    return item.detail.partition(":")[0] if item.asked else item.detail


def _commands_of(items: Sequence[InboxItem]) -> list[str]:
    return [command for item in items for command in (item.next, item.other_next) if command]


def _entry(job: Job, approvals: Sequence[InboxItem]) -> Entry:
    has_worked = bool(job.attempts)
    return Entry(
        name=status.title(job) if job.handle == job.name else f"{job.name} ({job.handle})",
        status=spoken(word(JobStatus, job.status)),
        reason=visible(" ".join(job.reason.split())),
        next=_commands_of(approvals) or list(filter(None, [facts.next_step(job)])),
        asked="\n\n".join(item.asked for item in approvals),
        claim=facts.claim(job),
        check=facts.check(job) if has_worked else "",
        tests=facts.test_changes(job),
        diff=facts.diff_size(job) if has_worked else "",
        spend=facts.spend_and_host(job) if has_worked else "",
        flags=[
            *facts.worked_by(job),
            *facts.standing(job),
            *facts.findings(job),
            *facts.flags(job),
            *facts.pull_request(job).splitlines(),
        ],
        output=facts.set_up_output(job),
        can_be_merged=job.next.verb == VERB_MERGE_JOB,
    )
