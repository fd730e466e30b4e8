"""Decisions about a job's pull request. Pure."""

import json
from collections.abc import Sequence

from supervisor_kernel.jobs import grading
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.records.job_status import SUCCEEDED, UNVERIFIED, VERIFIED
from supervisor_proto.runtime.words import spoken, word
from supervisor_proto.v1.forges_pb2 import DailyBudget, Feedback, ReadPullResponse
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES, GRADE_PROVEN, GRADE_SUSPECT
from supervisor_proto.v1.records_pb2 import Effect

# The tools of the effects that change something on a forge.
PUSH, OPEN, UPDATE, SET_STATUS = "push", "open_pull_request", "update_pull_request", "set_commit_status"
TOOLS = (PUSH, OPEN, UPDATE, SET_STATUS)

FINISHED = (VERIFIED, UNVERIFIED)


def was_applied(effect: Effect, seen: ReadPullResponse) -> bool:
    """What a look at the forge says about an effect that gave no receipt."""
    asked = json.loads(effect.arguments)
    if effect.tool == PUSH:
        return seen.has_unsettled_push
    if effect.tool == OPEN:
        return seen.HasField("pull")
    if effect.tool == UPDATE:
        return (asked["digest"], asked.get("draft", seen.pull.is_draft)) == (seen.pull.digest, seen.pull.is_draft)
    return bool(asked["text"] == seen.status)


def check_can_publish(job: Job, earlier: Sequence[Job]) -> None:
    """Other than by its own status, which is still `running` when publishing is its last step."""
    if not job.place.branch or job.is_cleaned:
        raise WrongStatus(
            f"Job {job.name} {'was cleaned' if job.is_cleaned else 'worked in place'}, so it has no branch."
        )
    if not job.changes.file_count and not job.publication.pull.number:
        raise WrongStatus(f"Job {job.name} changed nothing, so there is nothing to open a pull request for.")
    for each in earlier:
        if each.status not in SUCCEEDED and not each.is_cleaned:
            raise WrongStatus(
                f"Job {job.name} holds the work of {each.name}, which is {status_of(each)}. Mend that first."
            )


def status_of(job: Job) -> str:
    return spoken(word(JobStatus, job.status))


def may_go_unasked(job: Job) -> bool:
    """Work with no check goes out only where a person has sent such work of this job's before."""
    grade = grading.grade_of(job)
    if grade >= GRADE_PASSES or grading.is_misgraded_on_forge(job):
        return True
    return grade != GRADE_SUSPECT and job.publication.HasField("chosen_draft")


def should_be_draft(job: Job) -> bool:
    if job.publication.HasField("chosen_draft"):
        return job.publication.chosen_draft
    return grading.grade_of(job) != GRADE_PROVEN


def is_followed(job: Job) -> bool:
    """`job sync` reads it without being asked to by name. Even a closed one, which people reopen to run CI again."""
    return bool(job.publication.pull.number) or job.wishes.publish or job.publication.HasField("unsettled_push")


def is_out_of_date(job: Job) -> bool:
    """The forge lacks its finished work, or shows a grade that no longer holds."""
    pushes = job.publication.pushes
    is_behind = job.publication.pull.number and (not pushes or pushes[-1].work_commit != job.changes.commit)
    return (job.status in FINISHED and bool(job.wishes.publish or is_behind)) or grading.is_misgraded_on_forge(job)


def is_only_ci(feedback: Sequence[Feedback]) -> bool:
    return bool(feedback) and all(each.is_ci for each in feedback)


def has_had_its_ci_rounds(job: Job, feedback: Sequence[Feedback]) -> bool:
    """Otherwise CI that can never pass would keep an agent at work for good."""
    return is_only_ci(feedback) and job.publication.ci_rounds >= limits.CI_ROUNDS


def is_spent(budget: DailyBudget, cost_microusd: int, starts: int) -> bool:
    return 0 < budget.max_cost_microusd <= cost_microusd or 0 < budget.max_starts <= starts
