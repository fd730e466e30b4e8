"""Keeping what a job was refused, by its sandbox or for lack of anyone to ask, with the flag that would allow it."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.jobs import store
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.blocks import act_of, flag_for
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.jobs_pb2 import Job, Refusal
from supervisor_proto.v1.records_pb2 import Approval, Attempt


def record(tx: Tx, job_id: str, attempt: Attempt) -> None:
    # A dry run's job is never stored.
    if not store.exists(tx, job_id):
        return
    with store.changing(tx, job_id) as job:
        add(tx, job, attempt)


def add(db: Reader, job: Job, attempt: Attempt) -> None:
    answered = (each for page in approvals.pages(db, attempt_id=attempt.attempt_id) for each in page)
    found = [_of_policy(each) for each in answered if (each.status, each.answered_by) == (approvals.DENIED, "policy")]
    for refusal in [*found, *by_sandbox(attempt)]:
        if refusal not in job.refusals and len(job.refusals) < limits.JOB_REFUSALS:
            job.refusals.append(refusal)


def by_sandbox(attempt: Attempt) -> list[Refusal]:
    return [Refusal(summary=act_of(each), flag=flag_for(each), block=each) for each in attempt.blocks]


def forget_blocks(job: Job) -> None:
    """For when the sandbox has changed. What it still refuses will be noted again."""
    others = [each for each in job.refusals if not each.HasField("block")]
    del job.refusals[:]
    job.refusals.extend(others)


def _of_policy(denied: Approval) -> Refusal:
    summary = denied.summary if denied.kind == effect_rules.COMMAND else f"{denied.tool} {denied.summary}"
    flag = denied.flag_to_allow or effect_rules.flag_to_allow(denied.kind, denied.summary)
    return Refusal(summary=one_line(summary, 200), flag=flag)
