"""The groups in which every view lists jobs."""

from collections.abc import Iterable
from typing import NamedTuple

from supervisor_proto.runtime.records import job_status as status
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES, GRADE_PROVEN, GRADE_SUSPECT


class Group(NamedTuple):
    key: str
    title: str
    colour: str


NEEDS_YOU = Group("needs_you", "Needs you", "yellow")
NOT_DONE = Group("not_done", "Not done", "red")
SUSPECT = Group("suspect", "Suspect", "red")
PROVEN = Group("proven", "Proven", "green")
PASSES = Group("passes", "Passes, but is not proven", "yellow")
UNCHECKED = Group("unchecked", "Finished, with no check", "yellow")
RUNNING = Group("running", "Running", "cyan")
QUEUED = Group("queued", "Queued", "cyan")
LANDED = Group("landed", "Landed", "")
CANCELLED = Group("cancelled", "Cancelled", "")
IN_ORDER = [NEEDS_YOU, NOT_DONE, SUSPECT, PROVEN, PASSES, UNCHECKED, RUNNING, QUEUED, LANDED, CANCELLED]

_BY_GRADE = {GRADE_SUSPECT: SUSPECT, GRADE_PASSES: PASSES, GRADE_PROVEN: PROVEN}
_BY_STATUS = {
    status.NEEDS_YOU: NEEDS_YOU,
    status.FAILED: NOT_DONE,
    status.OVER_BUDGET: NOT_DONE,
    status.RUNNING: RUNNING,
    status.PAUSED: RUNNING,
    status.QUEUED: QUEUED,
    status.MERGED: LANDED,
    status.CANCELLED: CANCELLED,
}


def in_groups(jobs: Iterable[Job]) -> list[Job]:
    """Those that need a person come first, and the best of several candidates before the others."""
    return sorted(jobs, key=lambda job: (IN_ORDER.index(group_of(job)), job.rank))


def group_of(job: Job) -> Group:
    if job.status == status.NEEDS_YOU and job.proof.grade == GRADE_SUSPECT:
        return SUSPECT
    return _BY_STATUS.get(job.status) or _BY_GRADE.get(job.proof.grade, UNCHECKED)
