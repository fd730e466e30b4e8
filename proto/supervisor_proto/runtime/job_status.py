"""Job statuses by their short names, and what the kernel and its clients both say of a job."""

import shlex

from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.usage import excess
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobStatus, Need
from supervisor_proto.v1.worktrees_pb2 import Place

QUEUED = JobStatus.JOB_STATUS_QUEUED
RUNNING = JobStatus.JOB_STATUS_RUNNING
PAUSED = JobStatus.JOB_STATUS_PAUSED
NEEDS_YOU = JobStatus.JOB_STATUS_NEEDS_YOU
VERIFIED = JobStatus.JOB_STATUS_VERIFIED
UNVERIFIED = JobStatus.JOB_STATUS_UNVERIFIED
FAILED = JobStatus.JOB_STATUS_FAILED
OVER_BUDGET = JobStatus.JOB_STATUS_OVER_BUDGET
CANCELLED = JobStatus.JOB_STATUS_CANCELLED
MERGED = JobStatus.JOB_STATUS_MERGED

SUCCEEDED = {VERIFIED, UNVERIFIED, MERGED}
ENDED = {*SUCCEEDED, FAILED, OVER_BUDGET, CANCELLED}


def title(job: Job) -> str:
    """Its name, and what it is about if nobody named it. So it is not metadata."""
    return job.spec.name or f"{job.name} ({one_line(job.spec.prompt, 40)})"


def passed(run: CommandRun) -> bool:
    return run.HasField("exit_code") and run.exit_code == 0


def describe_failure(run: CommandRun) -> str:
    return f"exited with code {run.exit_code}" if run.HasField("exit_code") else "timed out"


def describe_lost_worktree(place: Place) -> str:
    command = shlex.join(["git", "-C", place.repository, "worktree", "add", "--force", place.worktree, place.branch])
    return f"The job's worktree is gone. Bring it back with: {command}"


def next_command(job: Job) -> str:
    """What a person would most likely do about it now. Empty if there is nothing to do."""
    if job.need in (Need.NEED_RESUME, Need.NEED_LOGIN):
        words = "job resume --all"
    elif job.need == Need.NEED_APPROVAL:
        words = "approval list"
    elif job.need == Need.NEED_ANSWER:
        words = f"job reply {job.name} 'YOUR ANSWER'"
    elif job.is_cleaned:
        return ""
    elif job.status == OVER_BUDGET:
        allowance = job.spec.budgets.allowance
        is_tokens = 0 < allowance.max_tokens < job.usage.input_tokens + job.usage.output_tokens
        more = " --max-tokens N" if is_tokens else " --max-cost USD" if excess(job.usage, allowance) else ""
        words = f"job resume {job.name}{more}"
    elif job.need == Need.NEED_LOOK or (job.status == FAILED and not job.attempts):
        words = f"job resume {job.name}"
    elif job.status == FAILED:
        words = f"job log {job.name}"
    elif job.status in (VERIFIED, UNVERIFIED) and job.changes.file_count:
        words = f"job {'merge' if job.place.branch and job.status == VERIFIED else 'diff'} {job.name}"
    else:
        return ""
    return f"agent-supervisor {words}"
