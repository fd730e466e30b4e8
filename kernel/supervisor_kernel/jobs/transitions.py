"""Which changes of a job's status are legal. `store.move` is the one place that makes them."""

from typing import NamedTuple

from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.records.job_status import (
    CANCELLED,
    FAILED,
    MERGED,
    NEEDS_YOU,
    OVER_BUDGET,
    PAUSED,
    QUEUED,
    RUNNING,
    UNVERIFIED,
    VERIFIED,
)
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus, Need

NEW = JobStatus.JOB_STATUS_UNSPECIFIED

TRANSITIONS = {
    NEW: {QUEUED},
    QUEUED: {RUNNING, NEEDS_YOU, CANCELLED},
    RUNNING: {QUEUED, PAUSED, NEEDS_YOU, VERIFIED, UNVERIFIED, FAILED, OVER_BUDGET, CANCELLED},
    PAUSED: {RUNNING, QUEUED, NEEDS_YOU, CANCELLED},
    # Straight to RUNNING only when an approval is answered.
    NEEDS_YOU: {RUNNING, QUEUED, CANCELLED, MERGED},
    # One that has ended is cancelled only when a rival is merged in its place.
    VERIFIED: {QUEUED, MERGED, CANCELLED},
    UNVERIFIED: {QUEUED, MERGED, CANCELLED},
    # Merged only by force.
    FAILED: {QUEUED, MERGED, CANCELLED},
    OVER_BUDGET: {QUEUED, MERGED, CANCELLED},
    CANCELLED: {QUEUED, MERGED},
    MERGED: set(),
}


class Move(NamedTuple):
    """To a status. With the one that the job has, only the reason and the need change."""

    status: JobStatus.ValueType
    reason: str
    need: Need.ValueType = Need.NEED_UNSPECIFIED
    # As in Job.
    cause: str = ""
    paused_until_ms: int = 0


def check(job: Job, status: JobStatus.ValueType) -> None:
    if status != job.status and status not in TRANSITIONS[job.status]:
        now, wanted = word(JobStatus, job.status), word(JobStatus, status)
        raise WrongStatus(f"Job {job.name} is {now}, so it cannot become {wanted}. Nothing was changed.")
