"""Each cause as an item: what it is, and the command that deals with it."""

import shlex

from supervisor_proto.runtime import board, job_status
from supervisor_proto.runtime.json_form import parse_arguments
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.inbox_pb2 import InboxItem
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus
from supervisor_proto.v1.lanes_pb2 import Lane, LaneState
from supervisor_proto.v1.records_pb2 import Approval, Effect
from supervisor_proto.v1.stops_pb2 import Verdict

_DETAIL_CHARS = 600


def of_job(job: Job) -> InboxItem:
    status = word(JobStatus, job.status)
    item = InboxItem(item_id=job.job_id, kind="job", status=status, task="jobs", lane=job.name, session=job.session)
    return _told(item, job.status_ms, f"Job {job.name}", job.reason, job_status.next_command(job))


def of_lane(lane: Lane) -> InboxItem:
    item = InboxItem(
        item_id=lane.run_id, kind="lane", status=word(LaneState, lane.state), task=lane.task, lane=lane.lane
    )
    where = shlex.join([f"--task={lane.task}", f"--lane={lane.lane}"])
    if lane.state == board.ORPHAN:
        command = f"AGENT_SWITCHBOARD_REAPER=1 switchboard reap {where} --confirm"
    elif lane.ended_ms:
        command = f"switchboard ack {where}"
    else:
        command = f"switchboard tail {where}"
    return _told(item, lane.state_ms, f"Lane {lane.task}/{lane.lane}", lane.reason, command)


def of_approval(approval: Approval) -> InboxItem:
    item = InboxItem(item_id=approval.approval_id, kind="approval", status="pending", session=approval.session)
    command = f"agent-supervisor approval allow {approval.approval_id[:8]}"
    return _told(
        item, approval.asked_ms, f"Approval in {approval.session}", f"{approval.tool}: {approval.summary}", command
    )


def of_effect(effect: Effect) -> InboxItem:
    item = InboxItem(item_id=effect.effect_id, kind="effect", status="outcome_unknown", session=effect.session)
    arguments = parse_arguments(effect.arguments)
    what = effect.write.path or (arguments.get("command") if isinstance(arguments, dict) else effect.arguments)
    command = f"agent-supervisor effect resolve {effect.effect_id[:8]} --as 'applied|not-applied'"
    return _told(
        item, effect.ended_ms, f"Effect in {effect.session}", f"This may have run: {effect.tool} {what}", command
    )


def of_stop(verdict: Verdict) -> InboxItem:
    stop = verdict.stop
    item = InboxItem(item_id=verdict.verdict_id, kind="stop", status="unfinished")
    command = f"agent-supervisor judge log {shlex.quote(f'--session={verdict.session}')}"
    detail = f"In {stop.directory}: {verdict.reason}"
    return _told(
        item, verdict.at_ms, f"Stop of {stop.runtime or 'session'} {one_line(verdict.session, 40)}", detail, command
    )


def _told(item: InboxItem, since_ms: int, title: str, detail: str, command: str) -> InboxItem:
    item.MergeFrom(InboxItem(since_ms=since_ms, title=title, detail=one_line(detail, _DETAIL_CHARS), next=command))
    return item
