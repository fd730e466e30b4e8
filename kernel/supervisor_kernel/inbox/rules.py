"""Each cause as an item: what it is, and the action that deals with it."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records import board, job_groups, job_status
from supervisor_proto.runtime.records.actions import command_for
from supervisor_proto.runtime.records.json_form import parse_arguments
from supervisor_proto.runtime.text import clip, one_line
from supervisor_proto.runtime.words import count, some, spoken, word
from supervisor_proto.v1.actions_pb2 import Action, Verb
from supervisor_proto.v1.inbox_pb2 import InboxItem
from supervisor_proto.v1.jobs_pb2 import Hold, Job, JobStatus, Need, Obstacle
from supervisor_proto.v1.lanes_pb2 import Lane, LaneState
from supervisor_proto.v1.records_pb2 import Approval, Effect
from supervisor_proto.v1.stops_pb2 import Verdict

_DETAIL_CHARS = 600
# More jobs than this are not named one by one in a command.
_MOST_TARGETS = 30
# These only look, or try again what a person may prefer to give up.
_MAY_NOT_SETTLE = {
    *(Verb.VERB_READ_JOB_DIFF, Verb.VERB_LIST_JOBS, Verb.VERB_TAIL_LANE, Verb.VERB_READ_VERDICTS),
    *(Verb.VERB_RESUME_JOB, Verb.VERB_RESUME_FAILED_JOBS, Verb.VERB_PUBLISH_JOB, Verb.VERB_SYNC_JOB),
}
# For one job, and for several.
_TALLY_WORDS = {
    job_groups.PROVEN: ("proven", "proven"),
    job_groups.PASSES: ("passes", "pass"),
    job_groups.UNCHECKED: ("unchecked", "unchecked"),
    job_groups.LANDED: ("merged", "merged"),
    job_groups.NEEDS_YOU: ("needs you", "need you"),
    job_groups.SUSPECT: ("suspect", "suspect"),
    job_groups.NOT_DONE: ("not done", "not done"),
    job_groups.CANCELLED: ("cancelled", "cancelled"),
}


def of_jobs(jobs: Sequence[Job]) -> InboxItem:
    """One job, or several that share a cause. Each has its `next` filled in."""
    first = jobs[0]
    item = InboxItem(kind="job", status=word(JobStatus, first.status), task="jobs", session=first.session)
    item.jobs.extend(job.job_id for job in jobs)
    if job_status.is_stuck_unpublished(first):
        item.item_id, item.lane, item.kind, item.status = first.job_id, first.name, "pull_request", "not_pushed"
        return _told(item, first.status_ms, f"Job {first.name}", first.publication.problem, first.next)
    if len(jobs) == 1:
        item.item_id, item.lane = first.job_id, first.name
        return _told(item, first.status_ms, f"Job {first.name}", first.reason, first.next)
    action = Action(verb=first.next.verb, targets=[target for job in jobs for target in job.next.targets])
    if len(action.targets) > _MOST_TARGETS and first.status == job_status.FAILED:
        action = Action(verb=Verb.VERB_RESUME_FAILED_JOBS)
    item.item_id = _id_of(first.cause)
    title = f"{count(len(jobs), 'job')} ({some([job.name for job in jobs])})"
    return _told(item, min(job.status_ms for job in jobs), title, first.reason, action)


def of_hold(hold: Hold) -> InboxItem:
    if hold.obstacle == Obstacle.OBSTACLE_FULL_DISK:
        item = InboxItem(item_id=_id_of(hold.key), kind="disk", status="full", task="jobs")
        detail = f"{hold.detail} Jobs wait, and go on by themselves once there is room."
        return _told(item, hold.since_ms, "The disk", detail, Action(verb=Verb.VERB_CLEAN_JOBS))
    if hold.obstacle == Obstacle.OBSTACLE_NO_CLUSTER:
        item = InboxItem(item_id=_id_of(hold.key), kind="cluster", status="paused", task="jobs")
        detail = f"Jobs wait, and go on by themselves once it can take them. {hold.detail}"
        return _told(item, hold.since_ms, f"The {hold.key}", detail, Action(verb=Verb.VERB_LIST_JOBS))
    item = InboxItem(item_id=_id_of(hold.key), kind="outage", status="paused", task="jobs")
    detail = f"{hold.detail} Jobs wait, and go on by themselves once it ends."
    return _told(item, hold.since_ms, "A long outage", detail, Action(verb=Verb.VERB_LIST_JOBS))


def of_lane(lane: Lane, *, was_run_again: bool = False) -> InboxItem:
    status = word(LaneState, lane.state)
    item = InboxItem(item_id=lane.run_id, kind="lane", status=status, task=lane.task, lane=lane.lane)
    action = Action(verb=Verb.VERB_TAIL_LANE, arguments={"task": lane.task, "lane": lane.lane})
    if lane.state == board.ORPHAN:
        action.verb = Verb.VERB_REAP_LANE
    elif lane.ended_ms:
        action.verb = Verb.VERB_ACKNOWLEDGE_LANE
    detail = f"{lane.reason} That was an earlier run." if was_run_again else lane.reason
    return _told(item, lane.state_ms, f"Lane {lane.task}/{lane.lane}", detail, action)


def of_approval(approval: Approval) -> InboxItem:
    item = InboxItem(item_id=approval.approval_id, kind="approval", status="pending", session=approval.session)
    action = Action(verb=Verb.VERB_ALLOW_APPROVAL, targets=[approval.approval_id[:8]])
    item.other_action.CopyFrom(Action(verb=Verb.VERB_DENY_APPROVAL, targets=action.targets))
    item.asked = clip(approval.summary, limits.INBOX_APPROVAL_BYTES)
    # Nobody is invited to allow what they have not been shown.
    if item.asked != approval.summary:
        action = Action(verb=Verb.VERB_LIST_APPROVALS)
    detail = f"{approval.tool}: {approval.summary}"
    return _told(item, approval.asked_ms, f"Approval in {approval.session}", detail, action)


def of_effect(effect: Effect) -> InboxItem:
    item = InboxItem(item_id=effect.effect_id, kind="effect", status="outcome_unknown", session=effect.session)
    arguments = parse_arguments(effect.arguments)
    what = effect.write.path or (arguments.get("command") if isinstance(arguments, dict) else effect.arguments)
    action = Action(verb=Verb.VERB_RESOLVE_EFFECT, targets=[effect.effect_id[:8]])
    detail = f"This may have run: {effect.tool} {what}"
    return _told(item, effect.ended_ms, f"Effect in {effect.session}", detail, action)


def of_stop(verdict: Verdict) -> InboxItem:
    item = InboxItem(item_id=verdict.verdict_id, kind="stop", status="unfinished")
    action = Action(verb=Verb.VERB_READ_VERDICTS, arguments={"session": verdict.session})
    title = f"Stop of {verdict.stop.runtime or 'session'} {one_line(verdict.session, 40)}"
    return _told(item, verdict.at_ms, title, f"In {verdict.stop.directory}: {verdict.reason}", action)


def has_stopped(job: Job) -> bool:
    """One that waits for an approval goes on as soon as that is answered."""
    return job.settled and job.need != Need.NEED_APPROVAL


def ran_since(job: Job, since_ms: int) -> bool:
    """A merge or a cancel is a person's own act, and no news."""
    if job.status in (job_status.MERGED, job_status.CANCELLED):
        return bool(job.timeline) and job.timeline[-1].at_ms > since_ms
    return job.status_ms > since_ms


def of_queue(jobs: Sequence[Job]) -> InboxItem | None:
    """The end of the queue that these jobs made up. It is never in the inbox."""
    tally = Counter(job_groups.group_of(job) for job in jobs)
    if not tally.keys() - {job_groups.CANCELLED}:
        return None
    parts = [f"{tally[group]} {words[tally[group] > 1]}" for group, words in _TALLY_WORDS.items() if tally[group]]
    if dollars := sum(job.usage.cost_microusd for job in jobs) / 1e6:
        at_least = "at least " if any(job.is_unpriced for job in jobs) else ""
        parts.append(f"{at_least}${dollars:,.0f}" if dollars >= 10 else f"{at_least}${max(dollars, 0.01):.2f}")
    ended_ms = max(job.status_ms for job in jobs)
    item = InboxItem(item_id=_id_of(f"queue {ended_ms}"), kind="queue", status="ended", task="jobs", since_ms=ended_ms)
    item.title = item.detail = ", ".join(parts)
    item.action.verb = Verb.VERB_LIST_JOBS
    item.next = command_for(item.action)
    item.jobs.extend(job.job_id for job in jobs)
    return item


def as_message(items: Sequence[InboxItem], *, with_details: bool) -> tuple[str, str]:
    """A title and a body. Without details they hold only metadata."""
    needs = [item for item in items if item.kind != "queue"]
    ending = next((item for item in items if item.kind == "queue"), None)
    lines = [f"{item.title}: {spoken(item.status)}" + (f". {item.detail}" if with_details else "") for item in needs]
    kept = [ending.title] if ending else []
    for number, line in enumerate(lines):
        if kept and len("\n".join([*kept, line])) > limits.MESSAGE_CHARS:
            kept.append(f"and {len(lines) - number:,} more")
            break
        kept.append(line)
    title = "Something needs you" if len(needs) == 1 else f"{len(needs):,} things need you"
    return "The queue has ended" if ending else title, "\n".join(kept)


def _id_of(cause: str) -> str:
    return hashlib.sha256(cause.encode()).hexdigest()[:32]


def _told(item: InboxItem, since_ms: int, title: str, detail: str, action: Action) -> InboxItem:
    item.since_ms, item.title, item.detail = since_ms, title, one_line(detail, _DETAIL_CHARS)
    item.action.CopyFrom(action)
    if action.verb in _MAY_NOT_SETTLE and not item.HasField("other_action"):
        item.other_action.CopyFrom(Action(verb=Verb.VERB_ACKNOWLEDGE_ITEM, targets=[item.item_id[:8]]))
    item.next, item.other_next = command_for(action), command_for(item.other_action)
    return item
