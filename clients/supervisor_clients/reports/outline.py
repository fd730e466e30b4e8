"""What a report says, and in which order, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from supervisor_clients.display.narration import describe_usage
from supervisor_clients.reports import facts
from supervisor_proto.runtime.records import job_status as status
from supervisor_proto.runtime.records.usage import add_usage
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, word
from supervisor_proto.v1.actions_pb2 import VERB_MERGE_JOB
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.git_pb2 import CHANGE_KIND_ADDED
from supervisor_proto.v1.inbox_pb2 import InboxItem
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus

_NEEDS_YOU, _NOT_DONE, _DOUBTFUL = "Needs you", "Not done", "Finished, but look first"
_PROVEN, _GOING, _LANDED, _CANCELLED = "Proven done", "Still going", "Landed", "Cancelled"
_TONES = {
    _NEEDS_YOU: "yellow",
    _NOT_DONE: "red",
    _DOUBTFUL: "yellow",
    _PROVEN: "green",
    _GOING: "cyan",
    _LANDED: "",
    _CANCELLED: "",
}


@dataclass(frozen=True)
class Entry:
    name: str
    status: str
    reason: str
    next: str
    claim: str = ""
    check: str = ""
    diff: str = ""
    spend: str = ""
    flags: list[str] = field(default_factory=list)
    # The end of a failed set-up's output.
    output: str = ""
    can_be_merged: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    tone: str
    entries: list[Entry]
    # Nothing in it is a surprise, so each entry gets a line or two.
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
    entries: dict[str, list[Entry]] = {title: [] for title in _TONES}
    usage = Usage()
    for job in jobs:
        entries[_section_of(job)].append(_entry(job))
        add_usage(usage, job.usage)
    shown = {job.job_id for job in jobs}
    entries[_NEEDS_YOU] += [
        Entry(item.title, item.status, item.detail, item.next)
        for item in inbox
        if not (item.jobs and shown.issuperset(item.jobs))
    ]
    unpriced = [job.handle for job in jobs if job.is_unpriced]
    counts = Counter(word(JobStatus, job.status) for job in jobs)
    return Outline(
        title=f"Jobs since {datetime.fromtimestamp((now_ms - since_ms) / 1000):%a %d %b %Y, %H:%M}",
        counts=counts.most_common(),
        spend=describe_usage(usage) + (" (not all priced)" if unpriced and usage.cost_microusd else ""),
        footnote=f"No price is known for some or all of the tokens of: {', '.join(unpriced)}." if unpriced else "",
        sections=[
            Section(title, _TONES[title], listed, title in (_PROVEN, _GOING, _LANDED, _CANCELLED))
            for title, listed in entries.items()
            if listed
        ],
    )


def _section_of(job: Job) -> str:
    if job.status == status.MERGED:
        return _LANDED
    tampered = any(each.kind != CHANGE_KIND_ADDED for each in job.changes.tests)
    # A check that began to pass with no change is flaky, or rests on something that the branch lacks.
    is_hollow = job.changes.strays or job.changes.remarks or status.changed_nothing(job)
    was_overruled = any(each.setting == "check" for each in job.amendments)
    is_proven = job.spec.check and status.failed_before(job) and not (tampered or is_hollow or was_overruled)
    if job.status in status.SUCCEEDED:
        return _PROVEN if is_proven else _DOUBTFUL
    by_status = {status.NEEDS_YOU: _NEEDS_YOU, status.CANCELLED: _CANCELLED}
    return by_status.get(job.status, _NOT_DONE if job.status in status.ENDED else _GOING)


def _entry(job: Job) -> Entry:
    has_worked = bool(job.attempts)
    return Entry(
        name=status.title(job) if job.handle == job.name else f"{job.name} ({job.handle})",
        status=word(JobStatus, job.status),
        reason=one_line(job.reason, 400),
        next=facts.next_step(job),
        claim=one_line(job.claim, 240),
        check=facts.check(job) if has_worked else "",
        diff=facts.diff_size(job) if has_worked else "",
        spend=facts.spend(job) if has_worked else "",
        flags=[*facts.worked_by(job), *facts.flags(job)],
        output=facts.set_up_output(job),
        can_be_merged=job.next.verb == VERB_MERGE_JOB,
    )
