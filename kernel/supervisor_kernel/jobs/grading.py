"""What a job's record says of its proof. Pure, like rules.py."""

import re
from collections.abc import Sequence

from supervisor_proto.runtime.records.job_status import (
    MERGED,
    SUCCEEDED,
    VERIFIED,
    changed_nothing,
    fails_its_check,
    passed,
)
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import proof_pb2 as api
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job
from supervisor_proto.v1.proof_pb2 import Finding, Grade, Proof, Trial, TrialKind

GIVE_UP = "GIVE UP:"
# Agents do not always keep to the form that they were given.
_GIVES_UP = re.compile(
    r"^\W*(?:GIVE|GIVING)[ _]UP\b\W*|(?:^|[.!;] |\bso )I(?:'m| am| must| have to| will)? giv(?:e|ing) up\b\W*",
    re.IGNORECASE | re.MULTILINE,
)
_TRIAL_OUTPUT_CHARS = 2000


def wants_trials(job: Job) -> bool:
    return bool(job.spec.check) and (job.spec.proof.prove or job.wishes.prove)


def has_base_trial(job: Job) -> bool:
    return not job.place.repository or job.base_trial.commit == job.place.base


def is_current(job: Job) -> bool:
    """Its proof has been begun, and is about its work as that now stands."""
    return job.HasField("proof") and (job.proof.tree, job.proof.base) == (job.changes.tree, job.place.base)


def is_graded(job: Job) -> bool:
    return is_current(job) and bool(job.proof.grade)


def awaits_review(job: Job) -> bool:
    is_worth_reading = job.proof.grade != api.GRADE_SUSPECT and not changed_nothing(job)
    return job.spec.HasField("reviewer") and is_worth_reading and not job.proof.review.is_over


def objections(job: Job) -> list[Finding]:
    return [each for each in job.proof.findings if each.kind == api.FINDING_KIND_OBJECTION]


def lacks_a_test(job: Job) -> bool:
    """And a test is what would help."""
    kinds = {each.kind for each in job.proof.findings}
    return bool(job.spec.check) and bool(kinds & {api.FINDING_KIND_NOT_NEEDED, api.FINDING_KIND_NO_CHANGE})


def grade_of(job: Job) -> Grade.ValueType:
    if is_graded(job) and (passed(job.check) or not job.spec.check):
        return min(job.proof.grade, api.GRADE_PASSES) if awaits_review(job) else job.proof.grade
    # One that works outside Git, or was verified by 0.1.0, has no proof.
    was_verified = job.status == VERIFIED or (job.status == MERGED and not job.landing.forced_from)
    return api.GRADE_PASSES if was_verified and job.spec.check else api.GRADE_NONE


def is_misgraded_on_forge(job: Job) -> bool:
    """Its pull request has this very work, which has since been graded otherwise, or has failed its check."""
    publication = job.publication
    has_this_work = (
        publication.pull.number and publication.pushes and publication.pushes[-1].work_commit == job.changes.commit
    )
    has_verdict = is_graded(job) or fails_its_check(job)
    return bool(has_this_work) and has_verdict and publication.grade != word(Grade, grade_of(job))


def as_shown(job: Job) -> Proof:
    shown = Proof()
    if is_current(job):
        shown.CopyFrom(job.proof)
        shown.outline.ClearField("hunks")
    shown.grade = grade_of(job)
    return shown


def rank(job: Job, rivals: Sequence[Job]) -> int:
    """By grade, then by what was found, then by size."""

    def standing(each: Job) -> tuple[object, ...]:
        found = each.proof.findings if is_current(each) else []
        size = each.changes.insertions + each.changes.deletions
        is_finished = each.status in SUCCEEDED
        doubts = sum(finding.allows != api.GRADE_PROVEN for finding in found), len(found), len(each.proof.untested)
        return each.status != MERGED, -grade_of(each), not is_finished, changed_nothing(each), doubts, size, each.name

    return 1 + sum(standing(each) < standing(job) for each in rivals)


def reason_for_giving_up(said: str) -> str:
    """Empty if the agent did not give up."""
    found = _GIVES_UP.search(said)
    if not found:
        return ""
    return one_line(said[found.end() :].strip() or said[: found.start()][-500:].strip() or "It gave no reason.", 500)


def trial_of(run: CommandRun, kind: TrialKind.ValueType, commit: str) -> Trial:
    trial = Trial(kind=kind, commit=commit, effect_id=run.effect_id, was_killed=run.was_killed)
    if run.HasField("exit_code"):
        trial.exit_code = run.exit_code
    # There may be hundreds of these. Their effects have the output.
    if kind != api.TRIAL_KIND_WITHOUT_HUNK:
        trial.output = run.output[-_TRIAL_OUTPUT_CHARS:]
    return trial
