"""The transactions that do what a person asked of jobs: queue them, cancel them, set them going, and merge them."""

import itertools
import shlex
from collections.abc import Sequence

from supervisor_kernel.attempts import lifecycle as attempts
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.jobs import grading, holds, queue, refusals, steps, store, wording
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import overlaid_sandbox
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded, WrongStatus
from supervisor_proto.runtime.records.job_status import (
    CANCELLED,
    ENDED,
    MERGED,
    QUEUED,
    RUNNING,
    SUCCEEDED,
    check_has_not_moved,
    passed,
)
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority
from supervisor_proto.v1.jobs_pb2 import (
    CancelJobRequest,
    Job,
    JobSpec,
    JobStatus,
    Landing,
    Need,
    Obstacle,
    ResumeJobsRequest,
    Round,
    SpecChange,
)
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Session

_OF_THE_SANDBOX = {"sandbox", "sandbox-write", "sandbox-read", "sandbox-host"}
_ABOUT_THE_EVIDENCE = {
    "check",
    "setup",
    "protect",
    "check-timeout",
    "prove",
    "tests",
    "junit",
    "known-failures",
    "reviewer",
    *_OF_THE_SANDBOX,
}


def submit(tx: Tx, request_id: str, drafts: Sequence[tuple[Job, Session]]) -> list[Job]:
    if known := store.of_request(tx, request_id):
        return known
    jobs = [job for job, _ in drafts]
    admit(tx, jobs)
    for job, session in drafts:
        store.move(job, Move(QUEUED, "It was queued."))
        sessions.create_session(tx, session)
        store.save_session_of(tx, job, session)
        store.insert(tx, job, request_id)
    # These jobs may have another account's key.
    _probe_now(tx, jobs, only=Obstacle.OBSTACLE_USAGE_LIMIT)
    return jobs


def admit(db: Reader, jobs: Sequence[Job]) -> None:
    """Refuse jobs that do not fit beside the unfinished ones, and give each its index."""
    unfinished = store.unfinished(db)
    if len(unfinished) + len(jobs) > limits.UNFINISHED_JOBS:
        raise LimitExceeded(
            f"That would make more than {limits.UNFINISHED_JOBS:,} unfinished jobs, which is the limit."
        )
    names, indexes = {job.name for job in unfinished}, {job.index for job in unfinished}
    free = (index for index in itertools.count() if index not in indexes)
    for job in jobs:
        if job.name in names:
            raise InvalidArgument(f"There is an unfinished job named {job.name}. Cancel it, or choose another name.")
        job.index = next(free)


def is_at_work(job: Job) -> bool:
    return job.status == RUNNING or job.need == Need.NEED_APPROVAL


def cancel(tx: Tx, request: CancelJobRequest) -> list[str]:
    chosen = store.unfinished(tx) if request.all else [store.get(tx, name) for name in request.jobs]
    named = store.get(tx, request.job) if request.job or not (request.all or request.jobs) else None
    if not tx.first_time(request.request_id, "cancel", request.job, *request.jobs):
        cancelled = [job for job in chosen if job.status == CANCELLED or job.wishes.cancel]
        return list(dict.fromkeys(job.job_id for job in [named, *cancelled] if job))
    if named:
        # A cancel commits the work so far, so a second one finds the job moved.
        if named.status != CANCELLED and not named.wishes.cancel:
            check_has_not_moved(named, request.commit)
        if named.status in ENDED - {CANCELLED}:
            raise WrongStatus(f"Job {named.name} is already {word(JobStatus, named.status)}. Nothing was changed.")
        chosen.insert(0, named)
    for each in chosen:
        with store.changing(tx, each.job_id) as job:
            job.scheduling.cancelled_by = ""
            if is_at_work(job):
                job.wishes.cancel = True
                stop_attempt(tx, job.session, "The job was cancelled.")
            elif job.status not in ENDED:
                store.move(job, Move(CANCELLED, "A person cancelled it."))
    return list(dict.fromkeys(job.job_id for job in chosen))


def stop_attempt(tx: Tx, session: str, reason: str) -> None:
    """The job's own, or its reviewer's."""
    for each in sessions.with_children(tx, session):
        if each.last_attempt_id and (each.name == session or each.is_reviewer):
            attempts.stop(tx, each.last_attempt_id, reason)


def resume(tx: Tx, request: ResumeJobsRequest, checked: Job, being_merged: set[str]) -> list[Job]:
    """The jobs that are now to have the request's environment. `checked` has the one job's new engines."""
    unfinished = store.unfinished(tx)
    stopped = [job for job in unfinished if job.need in (Need.NEED_RESUME, *queue.ACCOUNT_NEEDS)]
    chosen = [store.get(tx, request.job)] if request.job else [job for job in stopped if job.job_id not in being_merged]
    if not tx.first_time(request.request_id, "resume", request.job):
        return chosen
    holders = [job for job in chosen if job.need in queue.ACCOUNT_NEEDS]
    held = [job for job in unfinished if job.status == QUEUED and queue.login_holder(job, holders)]
    resumed = []
    for each in chosen:
        with store.changing(tx, each.job_id) as job:
            check_has_not_moved(job, request.commit)
            _check_can_resume(job, request)
            _take_additions(tx, job, request, checked)
            if not is_at_work(job):
                _set_going(tx, job, request, unfinished)
        resumed.append(job)
    _probe_now(tx, resumed)
    return [*resumed, *held]


def record_merge(tx: Tx, job_id: str, landing: Landing, reason: str) -> None:
    with store.changing(tx, job_id) as job:
        store.move(job, Move(MERGED, reason))
        job.landing.CopyFrom(landing)
    steps.requeue_those_cancelled_by(tx, job)
    for rival_id in job.rivals:
        _retire(tx, rival_id, job)


def _retire(tx: Tx, job_id: str, merged: Job) -> None:
    if not store.exists(tx, job_id) or store.by_id(tx, job_id).status == MERGED:
        return
    with store.changing(tx, job_id) as job:
        job.retired_by = merged.job_id
        if is_at_work(job):
            job.wishes.cancel = True
            stop_attempt(tx, job.session, "The job was cancelled.")
        else:
            store.move(job, Move(CANCELLED, f"It is retired, because {merged.name} was merged in its place."))


def record_cleaned(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        job.is_cleaned = True


def amended(spec: JobSpec, change: SpecChange) -> JobSpec:
    new = JobSpec()
    new.CopyFrom(spec)
    for name in ("check", "setup", "check_timeout_ms"):
        if change.HasField(name):
            setattr(new, name, getattr(change, name))
    if change.HasField("proof"):
        new.proof.CopyFrom(change.proof)
    if change.HasField("reviewer"):
        new.ClearField("reviewer")
        if change.reviewer.ListFields():
            new.reviewer.CopyFrom(change.reviewer)
    if change.HasField("protect"):
        new.protect[:] = change.protect.patterns
    if change.HasField("fallbacks"):
        del new.fallbacks[:]
        new.fallbacks.extend(change.fallbacks.fallbacks)
    if change.HasField("settings"):
        new.settings.CopyFrom(change.settings)
        new.settings.root = spec.settings.root
        new.settings.authority = change.settings.authority or spec.settings.authority
        new.budgets.allowance.ClearField("prices")
        if change.HasField("prices"):
            new.budgets.allowance.prices.CopyFrom(change.prices)
    new.settings.sandbox.CopyFrom(overlaid_sandbox(spec.settings.sandbox, change.sandbox))
    new.options.MergeFrom(change.options)
    return new


def _check_can_resume(job: Job, request: ResumeJobsRequest) -> None:
    if job.status == MERGED or job.is_cleaned:
        raise WrongStatus(
            f"Job {job.name} was {'cleaned' if job.is_cleaned else 'merged'}. Start a new one with `run`."
        )
    if request.prove and not job.spec.check and not request.change.check:
        raise WrongStatus(f"Job {job.name} has no check, so nothing can prove it. Give one with --check.")
    if request.prove and job.status not in SUCCEEDED and (is_at_work(job) or not grading.is_graded(job)):
        raise WrongStatus(f"Job {job.name} is {word(JobStatus, job.status)}. Only finished work can be proven.")
    if request.rebase and (is_at_work(job) or not (job.is_prepared and job.place.branch)):
        raise WrongStatus(f"Job {job.name} is at work, or has no branch. Only one that has stopped can be rebased.")
    if is_at_work(job) and request.change.ListFields():
        raise WrongStatus(f"Job {job.name} is at work, so its settings cannot change. Cancel it first: its work stays.")
    if is_at_work(job) and not (request.reply or request.allow or request.budgets.ListFields()):
        raise WrongStatus(f"Job {job.name} is at work already.")


def _take_additions(tx: Tx, job: Job, request: ResumeJobsRequest, checked: Job) -> None:
    before = _settings_in_words(job)
    job.spec.CopyFrom(amended(job.spec, request.change))
    job.spec.options.allow.extend(rule for rule in request.allow if rule not in job.spec.options.allow)
    job.spec.budgets.MergeFrom(request.budgets)
    if request.change.HasField("reviewer"):
        job.reviewer.CopyFrom(checked.reviewer)
    if checked.engines:
        del job.engines[:]
        job.engines.extend(checked.engines)
        job.current_engine, job.progress.session_is_stale = 0, True
    elif request.budgets.allowance.HasField("prices"):
        job.engines[0].prices.CopyFrom(request.budgets.allowance.prices)
    if request.reply:
        job.wishes.replies.append(request.reply)
        job.progress.past_replies.append(request.reply)
    store.save_session_of(tx, job, sessions.get_session(tx, job.session))

    after = _settings_in_words(job)
    changed = [setting for setting in after if after[setting] != before[setting]]
    for setting in changed:
        job.amendments.add(setting=setting, before=before[setting], after=after[setting], at_ms=tx.now_ms)
    job.progress.needs_brief |= bool({"check", "protect", "authority", "allow", "prove"}.intersection(changed))
    if _OF_THE_SANDBOX.intersection(changed):
        job.progress.needs_brief = True
        refusals.forget_blocks(job)
        job.ClearField("base_trial")
    # What the set-up installed in its home is on the other side of the sandbox now.
    if {"setup", "sandbox"}.intersection(changed):
        job.ClearField("setup")
        job.progress.set_up_is_stale = False
    if "check" in changed:
        job.ClearField("check")
    # It would say nothing of the new check, or of one that can now run.
    if "check" in changed or ("setup" in changed and not job.changes.file_count):
        job.ClearField("check_before")
    if {"check", "setup", "junit"}.intersection(changed):
        job.ClearField("base_trial")
    if request.prove:
        job.wishes.prove = True
        # The check is run again only if the files or its settings have changed since it passed.
        is_checked = passed(job.check) and not {"setup", "known-failures"}.intersection(changed)
        del job.progress.to_say[:]
        job.progress.has_unanswered_reply = False
        job.progress.round.CopyFrom(Round(status=ATTEMPT_STATUS_COMPLETED, only_proving=True, checks=int(is_checked)))
    elif _ABOUT_THE_EVIDENCE.intersection(changed):
        _look_at_the_work_again(job)


def _look_at_the_work_again(job: Job) -> None:
    """Finished work may hold up under the new settings, with no further attempt."""
    progress = job.progress
    if progress.HasField("round"):
        progress.round.committed, progress.round.checks = False, 0
        progress.round.broke_set_up = False
    elif job.status in SUCCEEDED or (progress.agent_had_finished and not progress.has_unanswered_reply):
        del progress.to_say[:]
        progress.round.CopyFrom(Round(status=ATTEMPT_STATUS_COMPLETED))


def _set_going(tx: Tx, job: Job, request: ResumeJobsRequest, unfinished: Sequence[Job]) -> None:
    progress, scheduling = job.progress, job.scheduling
    if job.status in ENDED:
        if any(other.name == job.name for other in unfinished):
            raise WrongStatus(f"A later job has the name {job.name}, and is unfinished. Let it end first.")
        taken = {other.index for other in unfinished}
        job.index = next(index for index in itertools.chain([job.index], itertools.count()) if index not in taken)
    if request.rebase and job.status not in SUCCEEDED and not progress.to_say:
        progress.to_say.append(wording.CARRY_ON)
    store.move(job, Move(QUEUED, "A person set it going again."))
    job.wishes.rebase |= request.rebase
    scheduling.environment_ms, scheduling.cancelled_by = tx.now_ms, ""
    scheduling.setbacks = scheduling.due_ms = scheduling.not_before_ms = 0
    progress.attempts_before = job.attempts
    progress.unchanged_in_a_row = progress.excused_failures = 0
    progress.fault = progress.turn_id = ""
    progress.was_told_of_protected, progress.objections_sent = False, 0
    # Whatever made a trial fail may have been mended since.
    job.ClearField("proof")
    job.retired_by = ""
    if job.HasField("placement"):
        job.placement.times_resumed, job.placement.avoids_host = 0, False
        job.placement.ClearField("loss")
    if progress.HasField("round"):
        progress.round.resumed, progress.round.tried_publishing = True, False
    if not passed(job.setup) and not progress.set_up_is_stale:
        job.ClearField("setup")
    holds.allow_every_engine(job)
    # An answer goes to the agent that asked. Otherwise the job's own engine gets its turn again.
    if job.current_engine and not request.reply:
        job.current_engine, progress.session_is_stale = 0, True


def _probe_now(tx: Tx, jobs: Sequence[Job], only: Obstacle.ValueType = Obstacle.OBSTACLE_UNSPECIFIED) -> None:
    keys = {key for job in jobs for key in holds.keys_of(job)}
    for hold in store.holds(tx).values():
        if hold.key in keys and only in (Obstacle.OBSTACLE_UNSPECIFIED, hold.obstacle):
            hold.retry_at_ms = tx.now_ms
            store.save_hold(tx, hold)


def _settings_in_words(job: Job) -> dict[str, str]:
    """By the name of each one's flag."""
    spec, first, sandbox = job.spec, job.engines[0], job.spec.settings.sandbox
    return {
        "check": spec.check,
        "setup": spec.setup,
        "check-timeout": f"{(spec.check_timeout_ms or limits.JOB_CHECK_MS) / 1000:g}s",
        "protect": shlex.join(spec.protect),
        "authority": word(Authority, spec.settings.authority),
        "allow": shlex.join(spec.options.allow),
        "engine": " at ".join(filter(None, [wording.name_of(first), first.engine.base_url])),
        "fallback": ", ".join(map(wording.name_of, job.engines[1:])),
        "prove": "on" if spec.proof.prove else "off",
        "tests": shlex.join(spec.proof.tests),
        "junit": shlex.join(spec.proof.junit),
        "known-failures": "on" if spec.proof.known_failures else "off",
        "reviewer": wording.name_of(job.reviewer),
        "sandbox": "on" if sandbox.enabled else "off",
        "sandbox-write": shlex.join(sandbox.write),
        "sandbox-read": shlex.join(sandbox.read),
        "sandbox-host": shlex.join(sandbox.hosts),
    }
