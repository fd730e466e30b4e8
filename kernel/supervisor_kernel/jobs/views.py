"""A job as clients are shown it: its record, with what follows from it."""

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.jobs import first_release, grading, store
from supervisor_kernel.jobs.messages.summaries import proposed_message
from supervisor_proto.runtime.records.job_status import FAILED, MERGED, NEEDS_YOU, OVER_BUDGET, UNVERIFIED, VERIFIED
from supervisor_proto.runtime.records.usage import excess
from supervisor_proto.v1.actions_pb2 import Action, Verb
from supervisor_proto.v1.jobs_pb2 import Job, Need
from supervisor_proto.v1.proof_pb2 import GRADE_SUSPECT
from supervisor_proto.v1.pulls_pb2 import PULL_STATE_MERGED, PULL_STATE_OPEN


def shown(db: Reader, job: Job) -> Job:
    store.with_usage(db, job)
    if job.rivals:
        job.rank = grading.rank(job, [store.by_id(db, each) for each in job.rivals if store.exists(db, each)])
    job.proof.CopyFrom(grading.as_shown(job))
    if job.place.branch and job.changes.file_count and job.status != MERGED and not job.is_cleaned:
        job.squash_message = proposed_message(job)
    job.handle = store.handle_of(db, job)
    job.next.CopyFrom(next_action(job, job.handle))
    return first_release.with_flat_fields(job)


def next_action(job: Job, handle: str) -> Action:
    if job.need in (Need.NEED_RESUME, Need.NEED_LOGIN, Need.NEED_CREDIT):
        return Action(verb=Verb.VERB_RESUME_STOPPED_JOBS)
    if job.need == Need.NEED_APPROVAL:
        return Action(verb=Verb.VERB_LIST_APPROVALS)
    if job.need == Need.NEED_ANSWER:
        return Action(verb=Verb.VERB_REPLY_TO_JOB, targets=[handle])
    if job.is_cleaned:
        return Action()
    if job.proof.grade == GRADE_SUSPECT and job.status in (NEEDS_YOU, VERIFIED):
        return Action(verb=Verb.VERB_READ_JOB_DIFF, targets=[handle])
    if job.status == OVER_BUDGET:
        return Action(verb=Verb.VERB_RESUME_JOB, targets=[handle], arguments=_budget_to_raise(job))
    if job.need == Need.NEED_LOOK or job.status == FAILED:
        return Action(verb=Verb.VERB_RESUME_JOB, targets=[handle])
    if job.status in (VERIFIED, UNVERIFIED) and job.publication.pull.state in (PULL_STATE_OPEN, PULL_STATE_MERGED):
        return Action(verb=Verb.VERB_SYNC_JOB, targets=[handle])
    if job.status in (VERIFIED, UNVERIFIED) and job.publication.problem:
        return Action(verb=Verb.VERB_PUBLISH_JOB, targets=[handle])
    if job.status in (VERIFIED, UNVERIFIED) and job.changes.file_count:
        can_merge = job.place.branch and job.status == VERIFIED
        return Action(verb=Verb.VERB_MERGE_JOB if can_merge else Verb.VERB_READ_JOB_DIFF, targets=[handle])
    return Action()


def _budget_to_raise(job: Job) -> dict[str, str]:
    allowance = job.spec.budgets.allowance
    if 0 < allowance.max_tokens < job.usage.input_tokens + job.usage.output_tokens:
        return {"max-tokens": ""}
    return {"max-cost": ""} if excess(job.usage, allowance) else {}
