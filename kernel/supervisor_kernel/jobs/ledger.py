"""The transactions that move a job: what its steps found, what was decided, and what a person asked for."""

import itertools
from collections.abc import Sequence

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.jobs import queue, rules, store, wording
from supervisor_kernel.jobs.rules import Decision
from supervisor_kernel.sessions import ledger as attempts
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import turn_of
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded, WrongStatus
from supervisor_proto.runtime.job_status import CANCELLED, ENDED, MERGED, NEEDS_YOU, QUEUED, RUNNING, SUCCEEDED, passed
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus, Need, Refusal, ResumeJobsRequest, Round
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_FAILED, Attempt, Session
from supervisor_proto.v1.worktrees_pb2 import BringInTargetResponse, Changes

_MOST_REFUSALS = 20
_KERNEL_GONE = "The kernel died or was stopped. Keys are held only in memory, so nothing goes on until it is resumed."


def submit(tx: Tx, request_id: str, drafts: Sequence[tuple[Job, Session]]) -> list[Job]:
    if known := store.of_request(tx, request_id):
        return known
    unfinished = store.unfinished(tx)
    if len(unfinished) + len(drafts) > limits.UNFINISHED_JOBS:
        raise LimitExceeded(
            f"That would make more than {limits.UNFINISHED_JOBS:,} unfinished jobs, which is the limit."
        )
    names, indexes = {job.name for job in unfinished}, {job.index for job in unfinished}
    free = (index for index in itertools.count() if index not in indexes)
    for job, session in drafts:
        if job.name in names:
            raise InvalidArgument(f"There is an unfinished job named {job.name}. Cancel it, or choose another name.")
        job.index, job.status, job.reason = next(free), QUEUED, "It was queued."
        sessions.create_session(tx, session)
        store.insert(tx, job, request_id)
    return [job for job, _ in drafts]


def move_queue(tx: Tx) -> list[str]:
    """The ids of the jobs that are to start."""
    unfinished = store.unfinished(tx)
    earlier = {each for job in unfinished if not job.is_prepared for each in job.spec.after}
    ended = {each: store.by_id(tx, each) for each in earlier - {job.job_id for job in unfinished}}
    started = []
    for waiting, decision in queue.moves(unfinished, ended, tx.now_ms):
        with store.changing(tx, waiting.job_id) as job:
            job.status, job.reason, job.need = decision.status, decision.reason, decision.need
            if job.status == RUNNING:
                job.started_ms = job.started_ms or tx.now_ms
                job.due_ms = job.due_ms or (job.spec.budgets.deadline_ms and tx.now_ms + job.spec.budgets.deadline_ms)
                started.append(job.job_id)
    return started


def note(tx: Tx, job_id: str, facts: Job) -> None:
    """Replace the fields that `facts` sets. A round is added to, and not replaced."""
    with store.changing(tx, job_id) as job:
        for field, _ in facts.ListFields():
            if field.name != "round":
                job.ClearField(field.name)  # type: ignore[arg-type]
        job.MergeFrom(facts)


def decide(tx: Tx, job_id: str) -> bool:
    """Take the decision that the record calls for, as it stands in this commit. True if the job goes on."""
    with store.changing(tx, job_id) as job:
        decision = rules.next_step(store.with_usage(tx, job), tx.now_ms)
        if not isinstance(decision, Decision):
            return True
        if decision.need == Need.NEED_LOGIN and (holder := queue.login_holder(job, store.unfinished(tx))):
            decision, job.armed_ms = queue.held_by(holder), 0
        job.nudges += bool(decision.say) and decision.status == RUNNING and decision.say == job.round.judgement.feedback
        job.status, job.reason, job.need = decision.status, decision.reason, decision.need
        job.paused_until_ms, job.wants_cancel = decision.paused_until_ms, False
        job.to_say.extend(filter(None, [decision.say]))
        # A step that could not be done is tried again when a person resumes the job.
        if not job.fault:
            job.ClearField("round")
    return job.status == RUNNING


def begin_attempt(tx: Tx, job_id: str, attempt_id: str) -> Job:
    with store.changing(tx, job_id) as job:
        if job.replies or not job.to_say:
            job.turn_id = ""
            job.to_say.extend(job.replies or [wording.CARRY_ON])
            del job.replies[:]
        job.attempts += 1
        job.round.CopyFrom(Round(attempt_id=attempt_id))
        job.reason = f"Attempt {job.attempts} is running."
    return job


def collect(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        if not (attempt := sessions.find_attempt(tx, job.round.attempt_id)):
            job.attempts -= 1  # It was never accepted, so nothing ran.
            job.ClearField("round")
            return
        job.round.MergeFrom(Round(status=attempt.status, failure=attempt.failure, retry_at_ms=attempt.retry_at_ms))
        job.round.error = one_line(attempt.error, 500)
        was_turned_away = attempt.failure in rules.TURNED_AWAY
        job.attempts -= was_turned_away
        if attempt.usage.output_tokens or not was_turned_away:
            job.pauses_in_a_row = 0
        job.pauses_in_a_row += was_turned_away
        if attempt.status == ATTEMPT_STATUS_COMPLETED:
            job.claim, job.turn_id = attempt.text[-limits.JOB_CLAIM_CHARS :], turn_of(attempt)
            del job.to_say[:]
        job.agent = attempt.agent.name
        if job.resume_command and attempt.agent.external_session_id:
            job.agent_session_id = attempt.agent.external_session_id
        for refusal in _refusals(tx, attempt):
            if refusal not in job.refusals and len(job.refusals) < _MOST_REFUSALS:
                job.refusals.append(refusal)
        store.with_usage(tx, job)


def record_work(tx: Tx, job_id: str, changes: Changes) -> None:
    with store.changing(tx, job_id) as job:
        done = job.round
        had_its_chance = done.status in (ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_FAILED) and done.attempt_id
        # Outside Git there is no tree, and no telling.
        if changes.tree != job.changes.tree or not changes.tree:
            job.unchanged_in_a_row = 0
        elif had_its_chance and done.failure not in rules.TURNED_AWAY:
            job.unchanged_in_a_row += 1
        job.changes.CopyFrom(changes)
        done.committed = True


def record_rebase(tx: Tx, job_id: str, brought: BringInTargetResponse) -> None:
    with store.changing(tx, job_id) as job:
        job.place.base, job.wants_rebase = brought.base, False
        # Not left to the search for markers: a binary file, or one that a side deleted, has none.
        if brought.conflicts:
            job.to_say.append(wording.conflict(job, brought.conflicts))
            job.ClearField("round")
        else:
            job.round.CopyFrom(Round(status=ATTEMPT_STATUS_COMPLETED))


def await_approval(tx: Tx, job_id: str, *, waiting: bool) -> None:
    with store.changing(tx, job_id) as job:
        job.status, job.need = (NEEDS_YOU, Need.NEED_APPROVAL) if waiting else (RUNNING, Need.NEED_UNSPECIFIED)
        job.reason = "It is waiting for an approval." if waiting else f"Attempt {job.attempts} is running."


def is_at_work(job: Job) -> bool:
    return job.status == RUNNING or job.need == Need.NEED_APPROVAL


def cancel(tx: Tx, name: str) -> str:
    with store.changing(tx, store.get(tx, name).job_id) as job:
        if is_at_work(job):
            job.wants_cancel = True
            stop_attempt(tx, job.session, "The job was cancelled.")
        elif job.status not in ENDED:
            job.status, job.reason, job.need = CANCELLED, "A person cancelled it.", Need.NEED_UNSPECIFIED
        elif job.status != CANCELLED:
            raise WrongStatus(f"Job {job.name} is already {word(JobStatus, job.status)}. Nothing was changed.")
    return job.job_id


def stop_attempt(tx: Tx, session: str, reason: str) -> None:
    if attempt_id := sessions.get_session(tx, session).last_attempt_id:
        attempts.stop(tx, attempt_id, reason)


def resume(tx: Tx, request: ResumeJobsRequest) -> list[Job]:
    """The jobs that are now to have the request's environment."""
    chosen = [store.get(tx, request.job)] if request.job else []
    unfinished = store.unfinished(tx)
    if not request.job:
        chosen = [job for job in unfinished if job.need in (Need.NEED_RESUME, Need.NEED_LOGIN)]
    if not tx.first_time(request.request_id, "resume", request.job):
        return chosen
    logins = {job.engine_key for job in chosen if job.need == Need.NEED_LOGIN}
    held = [job for job in unfinished if job.status == QUEUED and job.engine_key in logins]
    return [*(_set_going(tx, job.job_id, request) for job in chosen), *held]


def _set_going(tx: Tx, job_id: str, request: ResumeJobsRequest) -> Job:
    with store.changing(tx, job_id) as job:
        if job.status == MERGED or job.is_cleaned:
            raise WrongStatus(
                f"Job {job.name} was {'cleaned' if job.is_cleaned else 'merged'}. Start a new one with `run`."
            )
        if request.rebase and (is_at_work(job) or not (job.is_prepared and job.place.branch)):
            raise WrongStatus(f"Job {job.name} is at work, or has no branch. Only one that has stopped can be rebased.")
        if is_at_work(job) and not (request.reply or request.allow or request.budgets.ListFields()):
            raise WrongStatus(f"Job {job.name} is at work already.")
        job.replies.extend(filter(None, [request.reply]))
        job.spec.options.allow.extend(request.allow)
        job.spec.budgets.MergeFrom(request.budgets)
        session = sessions.get_session(tx, job.session)
        session.allowance.CopyFrom(job.spec.budgets.allowance)
        sessions.save_session(tx, session)
        if is_at_work(job):
            return job
        if job.status in ENDED:
            others = store.unfinished(tx)
            if any(other.name == job.name for other in others):
                raise WrongStatus(f"A later job has the name {job.name}, and is unfinished. Let it end first.")
            taken = {other.index for other in others}
            job.index = next(index for index in itertools.chain([job.index], itertools.count()) if index not in taken)
        if request.rebase and job.status not in SUCCEEDED and not job.to_say:
            job.to_say.append(wording.CARRY_ON)
        job.status, job.reason, job.need = QUEUED, "A person set it going again.", Need.NEED_UNSPECIFIED
        job.armed_ms, job.attempts_before, job.wants_rebase = (
            tx.now_ms,
            job.attempts,
            job.wants_rebase or request.rebase,
        )
        job.unchanged_in_a_row = job.pauses_in_a_row = job.due_ms = job.paused_until_ms = 0
        job.fault = job.turn_id = ""
        if job.HasField("round"):
            job.round.resumed = True
        if not passed(job.setup):
            job.ClearField("setup")
    return job


def strand_all(tx: Tx) -> None:
    """For a kernel that is starting or leaving: no job has an environment beyond this point."""
    for stranded in store.unfinished(tx):
        if stranded.status != NEEDS_YOU or stranded.need == Need.NEED_APPROVAL:
            with store.changing(tx, stranded.job_id) as job:
                job.status, job.reason, job.need = NEEDS_YOU, _KERNEL_GONE, Need.NEED_RESUME
                if job.wants_cancel:
                    job.status, job.reason, job.need = CANCELLED, "A person cancelled it.", Need.NEED_UNSPECIFIED
                    job.wants_cancel = False


def _refusals(db: Reader, attempt: Attempt) -> list[Refusal]:
    answered = (each for page in approvals.pages(db, attempt_id=attempt.attempt_id) for each in page)
    return [
        Refusal(
            summary=one_line(each.summary if each.kind == effect_rules.COMMAND else f"{each.tool} {each.summary}", 200),
            flag=each.flag_to_allow or effect_rules.flag_to_allow(each.kind, each.summary),
        )
        for each in answered
        if (each.status, each.answered_by) == (approvals.DENIED, "policy")
    ]
