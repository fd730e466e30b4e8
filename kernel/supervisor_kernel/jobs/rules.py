"""A job's next step, as one pure function of its record."""

import enum
from typing import NamedTuple

from supervisor_kernel.jobs import wording
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.job_status import (
    CANCELLED,
    FAILED,
    NEEDS_YOU,
    OVER_BUDGET,
    PAUSED,
    RUNNING,
    UNVERIFIED,
    VERIFIED,
    describe_failure,
    passed,
)
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.usage import excess
from supervisor_proto.runtime.words import count, format_age, format_duration
from supervisor_proto.v1.common_pb2 import FailureKind
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus, Need
from supervisor_proto.v1.judge_pb2 import JudgeStage, StopCategory
from supervisor_proto.v1.records_pb2 import AttemptStatus

# The agent never got to work, so the attempt is not spent.
TURNED_AWAY = {FailureKind.FAILURE_KIND_RATE_LIMITED, FailureKind.FAILURE_KIND_AUTHENTICATION}
# Another attempt would meet the same.
_HOPELESS = {
    FailureKind.FAILURE_KIND_CONTEXT_OVERFLOW,
    FailureKind.FAILURE_KIND_TIER_BROKEN,
    FailureKind.FAILURE_KIND_PROTOCOL,
}
_UNCHANGED_IN_A_ROW = 2
# A check that rewrites files, as a formatter does, is run once more on what it left.
_CHECKS_PER_ROUND = 2
_LONGEST_PAUSE_MS = 3_600_000
_SHORTEST_PAUSE_MS = 1000
_QUESTION_CHARS = 800


class Step(enum.Enum):
    PREPARE = "Making its worktree."
    SET_UP = "Running the set-up."
    CHECK_BEFORE = "Running the check before any work."
    REBASE = "Bringing in its target branch."
    ATTEMPT = "The agent is at work."
    COLLECT = "Reading how the attempt ended."
    COMMIT = "Recording the attempt's work."
    CHECK = "Running the check."
    JUDGE = "Judging the agent's stop."


class Decision(NamedTuple):
    """It closes the round. RUNNING means another attempt."""

    status: JobStatus.ValueType
    reason: str
    need: Need.ValueType = Need.NEED_UNSPECIFIED
    # For the next attempt, whenever there is one.
    say: str = ""
    paused_until_ms: int = 0


def next_step(job: Job, now_ms: int) -> Step | Decision:
    has_round = job.HasField("round") and not job.fault
    # Whatever comes next, work that was done is kept.
    if has_round and not job.round.status:
        return Step.COLLECT
    if has_round and not job.round.committed:
        return Step.COMMIT
    if job.wants_cancel:
        return Decision(CANCELLED, "A person cancelled it.")
    wanted = _within_budget(job, now_ms)
    is_final = isinstance(wanted, Decision) and wanted.status in (VERIFIED, UNVERIFIED, FAILED)
    if not is_final and (spent := _spent(job, now_ms)):
        return Decision(OVER_BUDGET, spent)
    return wanted


def is_proven(job: Job) -> bool:
    """The check went from failing to passing, which no judge of the agent's words can outweigh."""
    return bool(job.spec.check) and passed(job.check) and not passed(job.check_before)


def _spent(job: Job, now_ms: int) -> str:
    if job.due_ms and now_ms >= job.due_ms:
        return f"It reached its deadline of {format_duration(job.spec.budgets.deadline_ms)}."
    return excess(job.usage, job.spec.budgets.allowance)


def _within_budget(job: Job, now_ms: int) -> Step | Decision:
    spec = job.spec
    if job.fault:
        return Decision(NEEDS_YOU, job.fault, Need.NEED_LOOK) if job.is_prepared else Decision(FAILED, job.fault)
    if not job.is_prepared:
        return Step.PREPARE
    if spec.setup and not job.HasField("setup"):
        return Step.SET_UP
    if spec.setup and not passed(job.setup):
        return Decision(
            FAILED,
            f"The set-up {describe_failure(job.setup)} before any attempt. {wording.last_words(job.setup)}".strip(),
        )
    if spec.check and not job.HasField("check_before"):
        return Step.CHECK_BEFORE
    if job.wants_rebase:
        return Step.REBASE
    if not job.HasField("round"):
        return Step.ATTEMPT
    return _if_cut_short(job, now_ms) or _after_work(job)


def _if_cut_short(job: Job, now_ms: int) -> Decision | None:
    done = job.round
    if done.status in (AttemptStatus.ATTEMPT_STATUS_OUTCOME_UNKNOWN, AttemptStatus.ATTEMPT_STATUS_INTERRUPTED):
        if done.resumed:
            return Decision(RUNNING, "A person resumed it.")
        if done.status == AttemptStatus.ATTEMPT_STATUS_INTERRUPTED:
            return Decision(NEEDS_YOU, f"Its attempt was stopped. {done.error}", Need.NEED_LOOK)
        return Decision(NEEDS_YOU, f"The outcome of its attempt is unknown. {done.error}", Need.NEED_RESUME)
    if done.failure == FailureKind.FAILURE_KIND_AUTHENTICATION:
        return Decision(NEEDS_YOU, f"The login failed, so jobs on this engine are held. {done.error}", Need.NEED_LOGIN)
    if done.failure == FailureKind.FAILURE_KIND_RATE_LIMITED:
        if job.pauses_in_a_row > limits.PAUSES_IN_A_ROW:
            return Decision(NEEDS_YOU, f"Its usage limit does not lift. {done.error}", Need.NEED_LOGIN)
        guessed_ms = min(limits.PAUSE_MS << max(job.pauses_in_a_row - 1, 0), _LONGEST_PAUSE_MS)
        wait_ms = max(done.retry_at_ms - now_ms, _SHORTEST_PAUSE_MS) if done.retry_at_ms else guessed_ms
        until_ms = min(now_ms + wait_ms, job.due_ms or now_ms + wait_ms)
        return Decision(
            PAUSED, f"A usage limit has paused it for {format_age(wait_ms)}. {done.error}", paused_until_ms=until_ms
        )
    return Decision(FAILED, done.error) if done.failure in _HOPELESS else None


def _after_work(job: Job) -> Step | Decision:
    spec, done, changes = job.spec, job.round, job.changes
    if changes.unresolved:
        why = f"A conflict is unresolved in {wording.some(changes.unresolved)}."
        return _go_on(job, why, wording.conflict(job, changes.unresolved))
    if spec.check and (not done.checks or (passed(job.check) and job.check.tree != changes.tree)):
        if done.checks < _CHECKS_PER_ROUND:
            return Step.CHECK
        return Decision(
            FAILED, "The check changes tracked files each time it runs, so it never passed on the final tree."
        )
    if job.replies:
        return Decision(RUNNING, "A person has replied.", say=wording.failed_check(job))

    completed = done.status == AttemptStatus.ATTEMPT_STATUS_COMPLETED
    if completed and done.attempt_id and not is_proven(job):
        if not done.HasField("judgement"):
            return Step.JUDGE
        if _asks_a_question(job):
            return Decision(NEEDS_YOU, wording.question(job), Need.NEED_ANSWER)
    if not completed and not is_proven(job):
        return _go_on(job, f"Its attempt failed. {done.error}", wording.failed_attempt(job))
    if spec.check and not passed(job.check):
        return _go_on(job, f"The check {describe_failure(job.check)}.", wording.failed_check(job))
    if not done.attempt_id and job.to_say and not is_proven(job):
        return Decision(RUNNING, "It is rebased, and its agent had not finished.")
    if done.judgement.feedback:
        return _go_on(job, f"The agent stopped early. {done.judgement.reason}", done.judgement.feedback)
    if done.judgement.unfinished:
        return Decision(
            NEEDS_YOU, f"The agent stopped unfinished. {one_line(done.judgement.reason, 300)}", Need.NEED_ANSWER
        )
    if changes.protected:
        return Decision(
            FAILED, f"It changed protected files: {wording.some(changes.protected)}.", say=wording.protected(job)
        )
    return Decision(VERIFIED if spec.check else UNVERIFIED, wording.success(job))


def _asks_a_question(job: Job) -> bool:
    judgement = job.round.judgement
    # The offline stage is built to decide nudges. It is not trusted alone to tell waiting from being done.
    is_sure = judgement.stage != JudgeStage.JUDGE_STAGE_OFFLINE or "?" in job.claim[-_QUESTION_CHARS:]
    return judgement.category == StopCategory.STOP_CATEGORY_WAITING_FOR_USER_LEGITIMATE and is_sure


def _go_on(job: Job, why: str, say: str) -> Decision:
    if job.unchanged_in_a_row >= _UNCHANGED_IN_A_ROW:
        return Decision(FAILED, f"Two attempts in a row changed nothing. {why}", say=say)
    allowed = job.spec.budgets.max_attempts or limits.JOB_ATTEMPTS
    if job.attempts - job.attempts_before >= allowed:
        return Decision(OVER_BUDGET, f"It used its {count(allowed, 'attempt')}. {why}", say=say)
    return Decision(RUNNING, f"{why} The agent is sent back.", say=say)
