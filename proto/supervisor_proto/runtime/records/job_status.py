"""Job statuses by their short names, and what the kernel and its clients both say of a job."""

import re

from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import some
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobStatus, MergeJobResponse
from supervisor_proto.v1.proof_pb2 import FINDING_KIND_OBJECTION, Finding, TrialKind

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

# The tools of the commands that the supervisor runs for a job. No agent is offered them.
OWN_TOOLS = ("check", "setup", "hook", "teardown")

_TRIALS = {
    TrialKind.TRIAL_KIND_BASE: "its base",
    TrialKind.TRIAL_KIND_WHOLE: "its work on a clean checkout",
    TrialKind.TRIAL_KIND_WITHOUT_CHANGE: "its tests without its change",
    TrialKind.TRIAL_KIND_NAMES_ONLY: "its tests with only its new names",
    TrialKind.TRIAL_KIND_OLD_TESTS: "the base's tests on its code",
    TrialKind.TRIAL_KIND_PLANTED_FAILURE: "its work with a failure planted",
    TrialKind.TRIAL_KIND_WITHOUT_HUNK: "its work with a hunk undone",
}


def title(job: Job) -> str:
    """Its name, and what it is about if nobody named it. So it is not metadata."""
    return job.spec.name or f"{job.name} ({one_line(job.spec.prompt, 40)})"


def check_has_not_moved(job: Job, seen_commit: str) -> None:
    """`seen_commit` is what the caller had in front of them. Empty if they do not say.

    As in Git, zeros stand for no commit, which is how a job is left by an unresolved conflict.
    """
    if seen_commit and not re.fullmatch(r"[0-9a-fA-F]{7,64}", seen_commit):
        raise InvalidArgument(f"{one_line(seen_commit)!r} is not a commit. Give 7 or more hex digits.", field="commit")
    if not (job.changes.commit or "0" * len(seen_commit)).startswith(seen_commit.lower()):
        now = f"is at {job.changes.commit[:8]}" if job.changes.commit else "has no commit"
        before = f"not {seen_commit[:8]}" if seen_commit.strip("0") else "and had no commit when you looked"
        raise WrongStatus(
            f"Job {job.name} has moved: it {now}, {before}. Nothing was done. Look at it again.",
            field="commit",
        )


def passed(run: CommandRun) -> bool:
    return run.HasField("exit_code") and (run.exit_code == 0 or run.tests.only_known_failures)


def fails_its_check(job: Job) -> bool:
    return job.HasField("check") and not passed(job.check)


def describe_failure(run: CommandRun) -> str:
    return f"exited with code {run.exit_code}" if run.HasField("exit_code") else "timed out"


def why_not_merged(answer: MergeJobResponse) -> str:
    """Of an answer that has `failed`."""
    what = f"the {answer.failed_hook} hook" if answer.failed_hook else "the check or set-up"
    return f"On the merged tree {what} {describe_failure(answer.failed)}, and nothing was merged."


def failed_before(job: Job) -> bool:
    """False where the check was never run without the work, as when it was changed later."""
    return job.HasField("check_before") and not passed(job.check_before)


def changed_nothing(job: Job) -> bool:
    """Outside Git there is no telling."""
    return bool(job.place.repository) and not job.changes.file_count


def is_stuck_unpublished(job: Job) -> bool:
    """Its forge lacks its finished work, and waiting will not mend that."""
    return job.status in (VERIFIED, UNVERIFIED) and bool(job.publication.problem) and not job.publication.is_delayed


def caveats(job: Job) -> list[str]:
    """What a person who takes the branch should know."""
    strays = job.changes.strays
    lacking = (
        [f"Its branch lacks {some(strays)}, which the agent made or edited and no commit holds."] if strays else []
    )
    return [*lacking, *job.changes.remarks]


def describe_trial(kind: TrialKind.ValueType) -> str:
    return _TRIALS.get(kind, "its work")


def describe_finding(finding: Finding) -> str:
    """Any finding but a reviewer's names its own place."""
    if finding.kind != FINDING_KIND_OBJECTION:
        return finding.detail
    place = ":".join([*finding.paths[:1], *([str(finding.line)] if finding.line else [])])
    return f"In the reviewer's opinion{place and f' of {place}'}: {finding.detail}"


def has_work_on_its_node(job: Job) -> bool:
    placement = job.placement
    has_unsent = placement.has_unsent_work or placement.has_unsent_strays or placement.has_unsent_submodule
    return placement.has_worktree and has_unsent
