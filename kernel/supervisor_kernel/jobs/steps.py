"""The transactions that record a job's own progress: what each step found, and what was decided."""

import itertools

from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.jobs import grading, holds, queue, refusals, rules, store, wording
from supervisor_kernel.jobs.holds import Setback
from supervisor_kernel.jobs.messages.summaries import marked_summary
from supervisor_kernel.jobs.nodes.records import bring_session_home
from supervisor_kernel.jobs.rules import Decision, Objection
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import TURNED_AWAY, turn_of
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import CANCELLED, NEEDS_YOU, PAUSED, QUEUED, RUNNING, SUCCEEDED, passed
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, Need, Obstacle, Round, Shift
from supervisor_proto.v1.judge_pb2 import Judgement
from supervisor_proto.v1.proof_pb2 import TRIAL_KIND_BASE
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_FAILED, Attempt, Session
from supervisor_proto.v1.worktrees_pb2 import BringInTargetResponse, CommitWorkResponse, PreparePlaceResponse

_KERNEL_GONE = Move(
    NEEDS_YOU,
    "The kernel died or was stopped. Keys are held only in memory, so nothing goes on until it is resumed.",
    Need.NEED_RESUME,
    cause=store.KERNEL_GONE,
)
_OBSTACLES = {
    FailureKind.FAILURE_KIND_RATE_LIMITED: Obstacle.OBSTACLE_USAGE_LIMIT,
    FailureKind.FAILURE_KIND_OUTAGE: Obstacle.OBSTACLE_OUTAGE,
    FailureKind.FAILURE_KIND_UNREACHABLE: Obstacle.OBSTACLE_OUTAGE,
}
# A job that is first to meet an outage this often in a row starts to wait longer than the others.
_SETBACKS_FORGIVEN = 2
_LATELY_MS = 5 * 60_000


def move_queue(tx: Tx, seats: queue.Seats) -> queue.Plan:
    unfinished = store.unfinished(tx)
    earlier = {each for job in unfinished if not job.is_prepared for each in job.spec.after}
    ended = {each: store.by_id(tx, each) for each in earlier - {job.job_id for job in unfinished}}
    held = store.holds(tx)
    needed = {key for job in unfinished for key in holds.keys_of(job)} if held else set()
    for key in held.keys() - needed:
        store.lift_hold(tx, held.pop(key).key)

    plan = queue.plan(unfinished, ended, held, tx.now_ms, seats)
    for hold in plan.probed:
        store.save_hold(tx, hold)
    for job_id, move in plan.moves.items():
        with store.changing(tx, job_id) as job:
            store.move(job, move)
            if job_id in plan.cancelled_by:
                job.scheduling.cancelled_by = plan.cancelled_by[job_id]
            if job.status == RUNNING:
                # It was held for an account that is no longer waited for.
                if not holds.has_engine_left(job):
                    holds.allow_every_engine(job)
                job.started_ms = job.started_ms or tx.now_ms
                if job.spec.budgets.deadline_ms and not job.scheduling.due_ms:
                    job.scheduling.due_ms = tx.now_ms + job.spec.budgets.deadline_ms
    return plan


def decide(tx: Tx, job_id: str) -> bool:
    """Take the decision that the record calls for, as it stands in this commit. True if the job goes on."""
    with store.changing(tx, job_id) as job:
        decision = rules.next_step(store.with_usage(tx, job), store.holds(tx), tx.now_ms)
        if not isinstance(decision, Decision):
            return True
        _apply(tx, job, decision)
    if job.status in SUCCEEDED:
        requeue_those_cancelled_by(tx, job)
    return job.status == RUNNING


def _apply(tx: Tx, job: Job, decision: Decision) -> None:
    progress, move = job.progress, decision.move
    holder = queue.login_holder(job, store.unfinished(tx)) if move.need in queue.ACCOUNT_NEEDS else None
    if holder:
        move, job.scheduling.environment_ms = queue.held_by(holder), 0
    _add_to_timeline(tx, job, move)
    store.move(job, move)
    job.wishes.cancel = False
    if decision.resumes_lost:
        job.placement.times_resumed += 1
        job.placement.avoids_host, progress.turn_id = move.status == QUEUED, ""
        if progress.HasField("round"):
            progress.round.resumed = True
    if job.placement.HasField("loss"):
        job.placement.ClearField("loss")
    if decision.say:
        progress.to_say.append(decision.say)
    if decision.objection is Objection.EARLY_STOP and move.status == RUNNING:
        job.nudges += 1
    if decision.objection is Objection.PROTECTED_PATH:
        progress.was_told_of_protected = True
    if decision.objection is Objection.NO_TEST:
        progress.asked_for_test_at = job.changes.tree
    if decision.objection is Objection.REVIEWER:
        progress.objections_sent += 1
        progress.unchanged_in_a_row = 0
    if decision.is_free:
        job.attempts -= 1
    if not decision.keeps_round:
        is_about_evidence = decision.objection not in (Objection.UNFINISHED, Objection.EARLY_STOP)
        progress.agent_had_finished = is_about_evidence and progress.round.status == ATTEMPT_STATUS_COMPLETED
        job.questions.extend(progress.round.questions if move.need == Need.NEED_ANSWER else [])
        progress.ClearField("round")


def _add_to_timeline(tx: Tx, job: Job, move: Move) -> None:
    is_no_news = (move.status, move.reason) == (job.status, job.reason)
    last = job.timeline[-1] if job.timeline else None
    is_same_pause = last and last.status == move.status == PAUSED and last.attempts == job.attempts
    if is_no_news or is_same_pause:
        return
    job.timeline.add(
        at_ms=tx.now_ms, status=move.status, reason=move.reason, attempts=job.attempts, commit=job.changes.commit
    )
    del job.timeline[: -limits.JOB_MILESTONES]


def requeue_those_cancelled_by(tx: Tx, succeeded: Job) -> None:
    """And those that were cancelled because they were. The scheduler gives them the environment of `succeeded`."""
    cancelled = [job for job in store.cancelled_after(tx, succeeded) if job.scheduling.cancelled_by]
    if not cancelled:
        return
    unfinished = store.unfinished(tx)
    names, indexes = {job.name for job in unfinished}, {job.index for job in unfinished}
    free_indexes = (index for index in itertools.count() if index not in indexes)
    revived = [succeeded.job_id]
    for earlier in revived:
        for waiting in cancelled:
            if waiting.scheduling.cancelled_by != earlier or waiting.is_cleaned or waiting.name in names:
                continue
            with store.changing(tx, waiting.job_id) as job:
                store.move(job, Move(QUEUED, f"It is queued again, because {succeeded.name} succeeded after all."))
                job.index, job.scheduling.environment_ms = next(free_indexes), tx.now_ms
                job.scheduling.cancelled_by = succeeded.job_id
            names.add(job.name)
            revived.append(job.job_id)


def note_step(tx: Tx, job_id: str, reason: str) -> None:
    with store.changing(tx, job_id) as job:
        store.move(job, Move(RUNNING, reason))


def record_fault(tx: Tx, job_id: str, fault: str) -> None:
    with store.changing(tx, job_id) as job:
        job.progress.fault = fault


def record_setback(tx: Tx, job_id: str, setback: Setback) -> None:
    with store.changing(tx, job_id) as job:
        _place_hold(tx, job, setback)
        done = job.progress.round
        if setback.obstacle == Obstacle.OBSTACLE_FULL_DISK and done.attempt_id and not done.committed:
            done.disk_was_full = True


def record_excused_command(tx: Tx, job_id: str, work: CommitWorkResponse | None, setback: Setback) -> None:
    """The command is run again after a pause."""
    with store.changing(tx, job_id) as job:
        if work:
            _take_changes(job, work)
        job.progress.excused_failures += 1
        if setback.key == holds.NO_KEY:
            why = f"A lost network has paused it, and it will go on by itself. {setback.detail}"
            pause(tx, job, job.progress.excused_failures, why)
        else:
            _place_hold(tx, job, setback)


def record_prepared(tx: Tx, job_id: str, prepared: PreparePlaceResponse) -> None:
    with store.changing(tx, job_id) as job:
        job.is_prepared = True
        job.place.base, job.place.last_commit = prepared.base, prepared.changes.commit
        job.changes.CopyFrom(prepared.changes)


def record_command(tx: Tx, job_id: str, step: rules.Step, run: CommandRun, work: CommitWorkResponse) -> None:
    with store.changing(tx, job_id) as job:
        _take_changes(job, work)
        job.progress.excused_failures = 0
        if step is rules.Step.SET_UP:
            job.setup.CopyFrom(run)
            if passed(run):
                job.progress.set_up_is_stale = False
            elif job.progress.set_up_is_stale and job.progress.HasField("round"):
                job.progress.round.broke_set_up = True
            store.lift_hold(tx, holds.set_up_key(job))
            if passed(run):
                sessions.note_has_worked(tx, holds.set_up_key(job))
        elif step is rules.Step.CHECK_BEFORE:
            job.check_before.CopyFrom(run)
            # A new worktree is a clean checkout of the base. The user's own is not.
            if job.place.branch and not run.was_killed:
                job.base_trial.CopyFrom(grading.trial_of(run, TRIAL_KIND_BASE, job.place.base))
        else:
            job.check.CopyFrom(run)
            job.progress.round.checks += 1


def record_changes(tx: Tx, job_id: str, work: CommitWorkResponse) -> None:
    with store.changing(tx, job_id) as job:
        _take_changes(job, work)


def record_work(tx: Tx, job_id: str, work: CommitWorkResponse) -> None:
    with store.changing(tx, job_id) as job:
        done = job.progress.round
        has_ended = done.attempt_id and done.status in (ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_FAILED)
        had_its_chance = has_ended and not (
            done.failure in TURNED_AWAY or done.disk_was_full or done.engine_was_ruled_out
        )
        if work.changes.tree != job.changes.tree:
            job.progress.unchanged_in_a_row = job.scheduling.setbacks = job.scheduling.not_before_ms = 0
        # Outside Git there is no tree, and no telling.
        elif had_its_chance and work.changes.tree:
            job.progress.unchanged_in_a_row += 1
        _take_changes(job, work)
        done.committed = True


def record_judgement(tx: Tx, job_id: str, judgement: Judgement) -> None:
    with store.changing(tx, job_id) as job:
        job.progress.round.judgement.CopyFrom(judgement)


def record_rebase(tx: Tx, job_id: str, brought: BringInTargetResponse, taken_commit: str = "") -> None:
    """With `taken_commit`, it was that and not the target that was brought in."""
    with store.changing(tx, job_id) as job:
        job.progress.set_up_is_stale |= brought.base != job.place.base or bool(taken_commit and job.spec.setup)
        job.place.base = brought.base
        if taken_commit:
            job.publication.taken_commit, job.wishes.take_commit = taken_commit, ""
        else:
            job.wishes.rebase = False
        # Not left to the search for markers: a binary file, or one that a side deleted, has none.
        if brought.conflicts:
            job.progress.to_say.append(wording.conflict(job, brought.conflicts, of_pull=bool(taken_commit)))
            job.progress.ClearField("round")
        else:
            job.progress.round.CopyFrom(Round(status=ATTEMPT_STATUS_COMPLETED))


def record_publishing(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        job.progress.round.tried_publishing = True


def change_engine(tx: Tx, job_id: str, position: int, fresh: Session) -> None:
    """`fresh` is a session as it would be made for that engine. The job's own takes its settings, and keeps its log."""
    with store.changing(tx, job_id) as job:
        old, new = job.engines[job.current_engine], job.engines[position]
        session = sessions.get_session(tx, job.session)
        if (session.manifest.engine, session.worker.command) != (fresh.manifest.engine, fresh.worker.command):
            session.messages_of_other_engines, session.engine_since_ms = session.message_count, tx.now_ms
            job.agent_session_id = ""
        # An agent's own copy of the conversation may have the old tools in it, so even the same engine starts afresh.
        session.ClearField("binding")
        session.manifest.CopyFrom(fresh.manifest)
        session.worker.CopyFrom(fresh.worker)
        session.tier = fresh.tier
        job.agent, job.resume_command = new.agent, new.resume_command
        if position != job.current_engine:
            hold = store.holds(tx).get(old.key)
            because = hold.detail if hold else old.ruled_out_because
            shift = job.shifts[-1] if job.shifts and job.shifts[-1].engine_key == old.key else _new_shift(job)
            shift.handed_over_because = because
            store.move(job, Move(RUNNING, f"It moves from {wording.name_of(old)} to {wording.name_of(new)}. {because}"))
        job.current_engine, job.progress.session_is_stale = position, False
        store.save_session_of(tx, job, session)


def begin_attempt(tx: Tx, job_id: str, attempt_id: str) -> Job:
    with store.changing(tx, job_id) as job:
        progress = job.progress
        if job.wishes.replies or not progress.to_say:
            progress.turn_id = ""
            progress.to_say.extend(job.wishes.replies or [wording.CARRY_ON])
            progress.has_unanswered_reply = bool(job.wishes.replies)
            del job.wishes.replies[:]
        del job.questions[:]
        job.attempts += 1
        progress.round.CopyFrom(Round(attempt_id=attempt_id))
        progress.agent_had_finished = False
        store.move(job, Move(RUNNING, f"Attempt {job.attempts} is running."))
    return job


def collect(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        progress, done = job.progress, job.progress.round
        attempt = sessions.find_attempt(tx, done.attempt_id)
        if not attempt:
            job.attempts -= 1  # It was never accepted, so nothing ran.
            progress.ClearField("round")
            return
        done.status, done.error = attempt.status, one_line(attempt.error, 500)
        done.failure = FailureKind.FAILURE_KIND_UNREACHABLE if attempt.nothing_at_address else attempt.failure
        done.retry_at_ms, done.was_stopped = attempt.retry_at_ms, bool(attempt.stop_reason)
        done.questions.extend(attempt.questions)
        if done.failure in TURNED_AWAY or _is_broken_fallback(job, attempt):
            job.attempts -= 1
            _note_turned_away(tx, job, attempt)
        elif (hold := store.holds(tx).get(job.engines[job.current_engine].key)) and hold.probe_job_id == job_id:
            # Whatever else went wrong, it was not that.
            store.lift_hold(tx, hold.key)
        if attempt.status == ATTEMPT_STATUS_COMPLETED:
            # Its answer that no test applies does not take the place of its account of the work.
            is_an_aside = progress.asked_for_test_at == job.changes.tree and not attempt.git.changes
            claim = f"{job.claim}\n\n{attempt.text}" if is_an_aside else attempt.text
            job.claim, progress.turn_id = claim[-limits.JOB_CLAIM_CHARS :], turn_of(attempt)
            if not is_an_aside:
                job.summary = marked_summary(attempt.text) or job.summary
            done.gave_up = grading.reason_for_giving_up(attempt.text) if job.spec.proof.prove else ""
            del progress.to_say[:]
            progress.has_unanswered_reply = False
            progress.needs_brief, job.scheduling.setbacks = False, 0
        if attempt.was_answered or not (done.failure in TURNED_AWAY or done.engine_was_ruled_out):
            _credit(job, attempt)
        refusals.add(tx, job, attempt)


def await_approval(tx: Tx, job_id: str, *, waiting: bool) -> None:
    with store.changing(tx, job_id) as job:
        asking = Move(NEEDS_YOU, "It is waiting for an approval.", Need.NEED_APPROVAL)
        store.move(job, asking if waiting else Move(RUNNING, f"Attempt {job.attempts} is running."))


def mark_jobs_interrupted(tx: Tx, move: Move = _KERNEL_GONE) -> None:
    """For a kernel that is starting or leaving: no job has an environment beyond this point."""
    for found in store.unfinished(tx):
        if found.status != NEEDS_YOU or found.need == Need.NEED_APPROVAL:
            with store.changing(tx, found.job_id) as job:
                store.move(job, Move(CANCELLED, "A person cancelled it.") if job.wishes.cancel else move)
                job.wishes.cancel = False
                bring_session_home(tx, job)
    for key in store.holds(tx):
        store.lift_hold(tx, key)


def _take_changes(job: Job, work: CommitWorkResponse) -> None:
    job.changes.CopyFrom(work.changes)
    job.place.base = work.base
    job.progress.set_up_is_stale |= work.set_up_is_stale and passed(job.setup)
    job.place.last_commit = work.changes.commit or job.place.last_commit


def _note_turned_away(tx: Tx, job: Job, attempt: Attempt) -> None:
    engine, done = job.engines[job.current_engine], job.progress.round
    if done.failure == FailureKind.FAILURE_KIND_DISK_FULL:
        _place_hold(tx, job, Setback(holds.DISK_KEY, Obstacle.OBSTACLE_FULL_DISK, done.error))
        return
    if done.failure != FailureKind.FAILURE_KIND_UNREACHABLE:
        sessions.note_has_worked(tx, attempt.login_key)
    done.nothing_at_address = attempt.nothing_at_address and not sessions.has_worked(tx, attempt.login_key)
    if done.nothing_at_address or done.failure not in _OBSTACLES:
        store.lift_hold(tx, engine.key)
        # A person has to mend the job's own login, whatever fallbacks there are.
        if job.current_engine or done.failure != FailureKind.FAILURE_KIND_AUTHENTICATION:
            engine.ruled_out_because = done.error or "Its attempt failed."
            done.engine_was_ruled_out = holds.has_engine_left(job)
        return
    # An overloaded provider may ask for an hour, and be back in a minute.
    stated_ms = done.retry_at_ms if done.failure == FailureKind.FAILURE_KIND_RATE_LIMITED else 0
    if engine.key not in store.holds(tx) and not stated_ms:
        _count_setback(tx, job, attempt)
    _place_hold(tx, job, Setback(engine.key, _OBSTACLES[done.failure], done.error, stated_ms))


def _is_broken_fallback(job: Job, attempt: Attempt) -> bool:
    """Such as one with a mistyped model. It must not fail a job that has only to wait for its own engine."""
    has_failed = attempt.status == ATTEMPT_STATUS_FAILED and not attempt.was_answered
    return has_failed and job.current_engine > 0 and not job.engines[0].ruled_out_because


def _count_setback(tx: Tx, job: Job, attempt: Attempt) -> None:
    works_for_others = tx.now_ms - sessions.last_completion_ms(tx, attempt.login_key) < _LATELY_MS
    # Short of the limit, for as long as the engine fails every job alike.
    most = limits.JOB_SETBACKS if works_for_others else limits.JOB_SETBACKS - 1
    job.scheduling.setbacks = min(job.scheduling.setbacks + 1, most)
    if job.scheduling.setbacks > _SETBACKS_FORGIVEN and len(job.engines) == 1:
        why = f"Its engine keeps failing, so it waits before it tries again. {job.progress.round.error}"
        pause(tx, job, job.scheduling.setbacks, why)


def pause(tx: Tx, job: Job, failures: int, why: str) -> None:
    job.scheduling.not_before_ms, job.scheduling.pause_reason = tx.now_ms + holds.wait_ms(failures), why


def _place_hold(tx: Tx, job: Job, setback: Setback) -> None:
    store.save_hold(tx, holds.after(setback, store.holds(tx).get(setback.key), job.job_id, tx.now_ms))


def _credit(job: Job, attempt: Attempt) -> None:
    job.agent = attempt.agent.name
    # In a sandbox or on a node, the agent's own copy is in another home, where its command would not find it.
    is_elsewhere = job.spec.settings.sandbox.enabled or job.spec.HasField("cluster")
    if job.resume_command and attempt.agent.external_session_id and not is_elsewhere:
        job.agent_session_id = attempt.agent.external_session_id
    is_same = job.shifts and job.shifts[-1].engine_key == job.engines[job.current_engine].key
    shift = job.shifts[-1] if is_same else _new_shift(job)
    shift.attempt_ids.append(attempt.attempt_id)
    changed = {*shift.changed, *(change.path for change in attempt.git.changes)}
    shift.changed[:] = sorted(changed)[: limits.GIT_PATHS]


def _new_shift(job: Job) -> Shift:
    engine = job.engines[job.current_engine]
    return job.shifts.add(agent=engine.agent, model=engine.engine.model, engine_key=engine.key)
