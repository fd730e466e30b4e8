"""A job's next step, as one pure function of its record."""

import enum
from typing import NamedTuple

from supervisor_kernel.jobs import grading, wording
from supervisor_kernel.jobs import holds as hold_rules
from supervisor_kernel.jobs.holds import Holds
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.sessions.rules import TURNED_AWAY
from supervisor_kernel.stops.rules import ends_with_a_question
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import (
    CANCELLED,
    FAILED,
    NEEDS_YOU,
    OVER_BUDGET,
    PAUSED,
    QUEUED,
    RUNNING,
    UNVERIFIED,
    VERIFIED,
    describe_failure,
    failed_before,
    passed,
)
from supervisor_proto.runtime.records.usage import excess
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, format_duration, some
from supervisor_proto.v1.common_pb2 import FailureKind
from supervisor_proto.v1.jobs_pb2 import Hold, Job, Need
from supervisor_proto.v1.judge_pb2 import JudgeStage, StopCategory
from supervisor_proto.v1.proof_pb2 import GRADE_SUSPECT
from supervisor_proto.v1.records_pb2 import AttemptStatus

# Another attempt would meet the same.
_HOPELESS = {
    FailureKind.FAILURE_KIND_TIER_BROKEN,
    FailureKind.FAILURE_KIND_PROTOCOL,
}
_UNCHANGED_IN_A_ROW = 2
# A check that rewrites files, as a formatter does, is run once more on what it left.
_CHECKS_PER_ROUND = 2


class Step(enum.Enum):
    PREPARE = "Making its worktree."
    SET_UP = "Running the set-up."
    CHECK_BEFORE = "Running the check before any work."
    REBASE = "Bringing in its target branch."
    TAKE_COMMITS = "Bringing in the commits on its pull request."
    CHANGE_ENGINE = "Changing its engine."
    ATTEMPT = "The agent is at work."
    COLLECT = "Reading how the attempt ended."
    COMMIT = "Recording the attempt's work."
    CHECK = "Running the check."
    JUDGE = "Judging the agent's stop."
    TRY_BASE = "Running the check on its base."
    PROVE = "Grading its work."
    REVIEW = "The reviewer is reading its work."
    FIND_UNTESTED = "Looking for lines that no test covers."
    PUBLISH = "Sending its work to the forge."


class Objection(enum.Enum):
    """Why an agent is sent back."""

    UNFINISHED = enum.auto()
    EARLY_STOP = enum.auto()
    # The rest are raised against work that the agent has finished.
    FAILED_CHECK = enum.auto()
    PROTECTED_PATH = enum.auto()
    SUSPECT = enum.auto()
    NO_TEST = enum.auto()
    REVIEWER = enum.auto()


class Decision(NamedTuple):
    """A move to RUNNING means another attempt."""

    move: Move
    # For the next attempt, whenever there is one.
    say: str = ""
    objection: Objection = Objection.UNFINISHED
    # The round's attempt is not counted.
    is_free: bool = False
    # A step of the round is still to be done, when the job goes on.
    keeps_round: bool = False
    # It goes on after an unknown outcome, as a person said beforehand that it should.
    resumes_lost: bool = False


def next_step(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    wanted = _next_step_here(job, holds, now_ms)
    ends_badly = isinstance(wanted, Decision) and wanted.move.status in (NEEDS_YOU, FAILED, OVER_BUDGET)
    can_publish = job.progress.HasField("round") and not (job.progress.round.tried_publishing or job.progress.fault)
    # Otherwise its pull request would go on showing a grade that has just been lost.
    is_owed = ends_badly and can_publish and grading.is_misgraded_on_forge(job) and not job.placement.HasField("loss")
    return Step.PUBLISH if is_owed else wanted


def _next_step_here(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    progress = job.progress
    has_round = progress.HasField("round") and not progress.fault
    if has_round and not progress.round.status:
        return Step.COLLECT
    if job.placement.HasField("loss"):
        return _after_losing_its_node(job)
    disk_is_full = hold_rules.stops(holds.get(hold_rules.DISK_KEY), job)
    # Whatever comes next, work that was done is kept. With no room to commit it, it stays in the worktree.
    if has_round and not progress.round.committed and not disk_is_full:
        return Step.COMMIT
    if job.wishes.cancel:
        why = "It is retired, because a rival was merged in its place." if job.retired_by else "A person cancelled it."
        return Decision(Move(CANCELLED, why), keeps_round=disk_is_full)
    wanted = _paused(job, holds[hold_rules.DISK_KEY], now_ms) if disk_is_full else _within_budget(job, holds, now_ms)
    is_final = isinstance(wanted, Decision) and wanted.move.status in (VERIFIED, UNVERIFIED, FAILED)
    spent = _spent(job, now_ms)
    # Grading costs no tokens. Only the trials take time, and the search for untested lines gives way by itself.
    is_in_time = not _is_overdue(job, now_ms) or not grading.wants_trials(job)
    is_free = wanted in (Step.FIND_UNTESTED, Step.PUBLISH) or (wanted is Step.PROVE and is_in_time)
    if not spent or is_final or is_free:
        return wanted
    if grading.grade_of(job) == GRADE_SUSPECT:
        return Decision(
            Move(NEEDS_YOU, f"{spent} {wording.suspect(job)}", Need.NEED_LOOK), wording.answer_findings(job)
        )
    return Decision(Move(OVER_BUDGET, spent), keeps_round=disk_is_full)


def fixed_the_check(job: Job) -> bool:
    """It went from failing to passing, which no judge of the agent's words can outweigh."""
    return bool(job.spec.check) and passed(job.check) and failed_before(job)


def _after_losing_its_node(job: Job) -> Decision:
    loss = job.placement.loss
    if job.wishes.cancel:
        return Decision(Move(CANCELLED, "A person cancelled it."), keeps_round=True)
    if not (loss.was_at_work or job.placement.has_unsent_work):
        return Decision(Move(QUEUED, f"{loss.why} Nothing was running there, so it goes on."), keeps_round=True)
    if _may_resume_lost(job):
        why = f"{loss.why} It goes on from its last commit, as --resume-lost allows."
        return Decision(Move(QUEUED, why), keeps_round=True, resumes_lost=True)
    what = "The outcome of what it was running is unknown." if loss.was_at_work else "Its last work has not come home."
    return Decision(Move(NEEDS_YOU, f"{loss.why} {what}", Need.NEED_RESUME, cause="lost node"), keeps_round=True)


def _may_resume_lost(job: Job) -> bool:
    is_allowed = job.spec.cluster.resume_lost and job.spec.settings.sandbox.enabled
    done = job.progress.round
    attempt_was_stopped = done.was_stopped or done.status == AttemptStatus.ATTEMPT_STATUS_INTERRUPTED
    was_stopped = (attempt_was_stopped and not done.resumed) or job.placement.loss.was_stopped
    return is_allowed and not was_stopped and job.placement.times_resumed < limits.JOB_LOSSES


def _is_overdue(job: Job, now_ms: int) -> bool:
    return 0 < job.scheduling.due_ms <= now_ms


def _spent(job: Job, now_ms: int) -> str:
    if _is_overdue(job, now_ms):
        return f"It reached its deadline of {format_duration(job.spec.budgets.deadline_ms)}."
    return excess(job.usage, job.spec.budgets.allowance)


def _within_budget(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    spec, progress = job.spec, job.progress
    if progress.fault:
        status, need = (NEEDS_YOU, Need.NEED_LOOK) if job.is_prepared else (FAILED, Need.NEED_UNSPECIFIED)
        return Decision(Move(status, progress.fault, need, cause=f"fault {progress.fault}"), keeps_round=True)
    if job.scheduling.not_before_ms > now_ms:
        pause = Move(PAUSED, job.scheduling.pause_reason, paused_until_ms=job.scheduling.not_before_ms)
        return Decision(pause, keeps_round=True)
    if not job.is_prepared:
        return Step.PREPARE
    if spec.setup and not job.HasField("setup"):
        return _set_up(job, holds, now_ms)
    if spec.setup and not passed(job.setup) and not progress.set_up_is_stale:
        cause = f"set-up {job.setup.exit_code} {spec.setup}"
        return Decision(Move(FAILED, wording.failed_set_up(job), cause=cause), keeps_round=True)
    # Once there is work, a new check can no longer be tried without it.
    if spec.check and not job.HasField("check_before") and not _has_work(job):
        return Step.CHECK_BEFORE
    if job.wishes.rebase and not _is_half_done(job):
        return Step.REBASE
    if job.wishes.take_commit and not _is_half_done(job):
        return Step.TAKE_COMMITS
    if not progress.HasField("round"):
        return _attempt(job, holds, now_ms)
    return _if_cut_short(job) or _after_work(job, holds, now_ms)


def _set_up(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    hold = holds.get(hold_rules.set_up_key(job))
    return _paused(job, hold, now_ms) if hold and hold_rules.stops(hold, job) else Step.SET_UP


def _attempt(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    if job.scheduling.setbacks >= limits.JOB_SETBACKS:
        why = f"Its engine failed {job.scheduling.setbacks} times on this job, while it worked for others."
        return Decision(Move(NEEDS_YOU, why, Need.NEED_LOOK))
    position = hold_rules.usable_engine(job, holds)
    if position is None:
        return _paused(job, min(hold_rules.on_engines(job, holds), key=lambda hold: hold.retry_at_ms), now_ms)
    if position != job.current_engine or job.progress.session_is_stale:
        return Step.CHANGE_ENGINE
    return Step.ATTEMPT


def _paused(job: Job, hold: Hold, now_ms: int) -> Decision:
    until_ms = min(hold.retry_at_ms, job.scheduling.due_ms or hold.retry_at_ms)
    return Decision(Move(PAUSED, wording.paused(hold, now_ms), paused_until_ms=until_ms), keeps_round=True)


def _if_cut_short(job: Job) -> Decision | None:
    done = job.progress.round
    if done.status in (AttemptStatus.ATTEMPT_STATUS_OUTCOME_UNKNOWN, AttemptStatus.ATTEMPT_STATUS_INTERRUPTED):
        if done.resumed:
            return Decision(Move(RUNNING, "A person resumed it."))
        if done.status == AttemptStatus.ATTEMPT_STATUS_INTERRUPTED:
            return Decision(Move(NEEDS_YOU, f"Its attempt was stopped. {done.error}", Need.NEED_LOOK))
        why = f"The outcome of its attempt is unknown. {done.error}"
        if _may_resume_lost(job):
            return Decision(Move(RUNNING, f"{why} It goes on, as --resume-lost allows."), resumes_lost=True)
        return Decision(Move(NEEDS_YOU, why, Need.NEED_RESUME, cause=f"lost {done.error}"))
    if done.engine_was_ruled_out:
        return Decision(Move(RUNNING, job.reason))
    if done.failure == FailureKind.FAILURE_KIND_AUTHENTICATION:
        why = f"The login failed, so jobs on this engine are held. {done.error}"
        return Decision(Move(NEEDS_YOU, why, Need.NEED_LOGIN))
    if done.failure == FailureKind.FAILURE_KIND_OUT_OF_CREDIT:
        why = f"The account is out of credit, so jobs on this engine are held. {done.error}"
        return Decision(Move(NEEDS_YOU, why, Need.NEED_CREDIT))
    if done.nothing_at_address:
        return Decision(Move(FAILED, done.error, cause=f"address {job.engines[job.current_engine].key}"))
    if done.failure in TURNED_AWAY:
        # The round closes. Whether the job then waits or moves to another engine is the next step.
        return Decision(Move(RUNNING, job.reason))
    return Decision(Move(FAILED, done.error, cause=f"attempt {done.error}")) if done.failure in _HOPELESS else None


def _after_work(job: Job, holds: Holds, now_ms: int) -> Step | Decision:
    spec, done, changes = job.spec, job.progress.round, job.changes
    if _is_half_done(job):
        return _send_back(job, wording.half_done(changes), wording.finish_git_work(job))
    if done.broke_set_up:
        return _send_back(job, wording.failed_set_up(job), wording.mend_set_up(job), Objection.FAILED_CHECK)
    if spec.setup and job.progress.set_up_is_stale:
        return _set_up(job, holds, now_ms)
    if spec.check and (not done.checks or (passed(job.check) and job.check.tree != changes.tree)):
        if spec.proof.known_failures and not grading.has_base_trial(job):
            return Step.TRY_BASE
        if done.checks < _CHECKS_PER_ROUND:
            return Step.CHECK
        why = "The check changes tracked files each time it runs, so it never passed on the final tree."
        return Decision(Move(FAILED, why), objection=Objection.FAILED_CHECK)
    if job.wishes.replies:
        return Decision(Move(RUNNING, "A person has replied."), wording.failed_check(job))
    if done.questions:
        return Decision(Move(NEEDS_YOU, wording.asked(done.questions), Need.NEED_ANSWER))
    if done.gave_up:
        return Decision(Move(NEEDS_YOU, f"The agent gave up: {done.gave_up}", Need.NEED_ANSWER))
    if changes.protected:
        return _about_protected_paths(job)
    # An agent that was asked for a test may leave its finished work as it is.
    has_declined = job.progress.asked_for_test_at == changes.tree and job.progress.turn_id and passed(job.check)
    sent_back = None if has_declined else _about_the_stop(job)
    return sent_back or _about_the_proof(job, now_ms)


def _about_protected_paths(job: Job) -> Decision:
    why = f"It changed protected files: {some(job.changes.protected)}."
    has_chance = not job.progress.was_told_of_protected and _attempts_left(job) > 0
    move = Move(RUNNING, f"{why} The agent is sent back.") if has_chance else Move(FAILED, why)
    say = "\n\n".join(filter(None, [wording.undo_protected(job), wording.failed_check(job)]))
    return Decision(move, say, Objection.PROTECTED_PATH)


def _about_the_stop(job: Job) -> Step | Decision | None:
    """None if the agent has finished, and any check passes."""
    spec, done = job.spec, job.progress.round
    # The check says nothing of what a person has asked for since.
    check_settles_it = fixed_the_check(job) and not job.progress.has_unanswered_reply
    if not check_settles_it:
        if done.status != AttemptStatus.ATTEMPT_STATUS_COMPLETED:
            why, say = f"Its attempt failed. {done.error}", wording.failed_attempt(job)
            return _send_back(job, why, say, cause=f"attempt {done.error}")
        if done.attempt_id and not done.HasField("judgement"):
            return Step.JUDGE
        if _asks_a_question(job):
            return Decision(Move(NEEDS_YOU, wording.question(job), Need.NEED_ANSWER))
    if spec.check and not passed(job.check):
        why = f"The check {describe_failure(job.check)}."
        return _send_back(job, why, wording.failed_check(job), Objection.FAILED_CHECK)
    if not done.attempt_id and job.progress.to_say and not check_settles_it:
        return Decision(Move(RUNNING, "Its agent had not finished."))
    if done.judgement.feedback:
        why = f"The agent stopped early. {done.judgement.reason}"
        return _send_back(job, why, done.judgement.feedback, Objection.EARLY_STOP)
    if done.judgement.unfinished:
        why = f"The agent stopped unfinished. {one_line(done.judgement.reason, 300)}"
        return Decision(Move(NEEDS_YOU, why, Need.NEED_ANSWER))
    return None


def _about_the_proof(job: Job, now_ms: int) -> Step | Decision:
    spec, proof, progress = job.spec, job.proof, job.progress
    success = Decision(Move(VERIFIED if spec.check else UNVERIFIED, wording.success(job)))
    if not job.place.repository:
        return success
    if not grading.is_graded(job):
        needs_base = grading.wants_trials(job) and spec.proof.junit and not grading.has_base_trial(job)
        return Step.TRY_BASE if needs_base else Step.PROVE
    may_send_back = _attempts_left(job) > 0 and not progress.round.only_proving and not _spent(job, now_ms)
    if proof.grade == GRADE_SUSPECT and (spec.proof.prove or grading.objections(job)):
        return _about_suspect_work(job, may_send_back=may_send_back)
    if spec.proof.prove and may_send_back and grading.lacks_a_test(job) and not progress.asked_for_test_at:
        why = "No test shows that its change is needed. The agent is asked for one."
        return Decision(Move(RUNNING, why), wording.write_a_test(job), Objection.NO_TEST)
    if grading.awaits_review(job):
        return Step.REVIEW
    if grading.wants_trials(job) and not proof.has_searched:
        return Step.FIND_UNTESTED
    return Step.PUBLISH if _is_to_be_published(job) and not progress.round.tried_publishing else success


def _is_to_be_published(job: Job) -> bool:
    """Of several candidates, a person chooses the one. And only a person discloses a confidential issue's fix."""
    is_first_time = job.changes.file_count and not (job.rivals or job.spec.issue.is_confidential)
    is_asked_for = job.spec.pull_request and bool(job.publication.pull.number or is_first_time)
    return is_asked_for or job.wishes.publish or grading.is_misgraded_on_forge(job)


def _about_suspect_work(job: Job, *, may_send_back: bool) -> Decision:
    progress, is_opinion = job.progress, bool(grading.objections(job))
    why, say = wording.suspect(job), wording.answer_findings(job)
    objection = Objection.REVIEWER if is_opinion else Objection.SUSPECT
    has_had_its_chances = progress.unchanged_in_a_row >= _UNCHANGED_IN_A_ROW
    if is_opinion:
        disagrees = progress.objections_sent and progress.unchanged_in_a_row
        has_had_its_chances = bool(disagrees) or progress.objections_sent >= limits.REVIEW_ROUNDS
    if may_send_back and not has_had_its_chances:
        return Decision(Move(RUNNING, f"{why} The agent is sent back."), say, objection)
    return Decision(Move(NEEDS_YOU, why, Need.NEED_LOOK), say, objection)


def _asks_a_question(job: Job) -> bool:
    judgement = job.progress.round.judgement
    # The offline stage is built to decide nudges. It is not trusted alone to tell waiting from being done.
    is_sure = judgement.stage != JudgeStage.JUDGE_STAGE_OFFLINE or ends_with_a_question(job.claim)
    return judgement.category == StopCategory.STOP_CATEGORY_WAITING_FOR_USER_LEGITIMATE and is_sure


def _send_back(job: Job, why: str, say: str, objection: Objection = Objection.UNFINISHED, cause: str = "") -> Decision:
    if job.progress.round.only_proving:
        return Decision(Move(FAILED, why), say, objection)
    if job.progress.round.disk_was_full:
        return Decision(Move(RUNNING, f"{why} The disk was full, so it tries again."), say, objection, is_free=True)
    if job.progress.unchanged_in_a_row >= _UNCHANGED_IN_A_ROW:
        return Decision(Move(FAILED, f"Two attempts in a row changed nothing. {why}", cause=cause), say, objection)
    if _attempts_left(job) <= 0:
        used = count(job.spec.budgets.max_attempts or limits.JOB_ATTEMPTS, "attempt")
        return Decision(Move(OVER_BUDGET, f"It used its {used}. {why}", cause=cause), say, objection)
    return Decision(Move(RUNNING, f"{why} The agent is sent back."), say, objection)


def _attempts_left(job: Job) -> int:
    return (job.spec.budgets.max_attempts or limits.JOB_ATTEMPTS) - (job.attempts - job.progress.attempts_before)


def _has_work(job: Job) -> bool:
    return bool(job.changes.file_count if job.place.repository else job.attempts)


def _is_half_done(job: Job) -> bool:
    return bool(job.changes.half_done or job.changes.unresolved)
