"""Doing the steps that rules.next_step names, for one job, until it stops being `running`."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from supervisor_kernel.attempts.runner import Attempts, OwnCommand
from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.jobs import excuses, holds, requests, rules, steps, store, wording
from supervisor_kernel.jobs.commands import JobWorktree, own_command
from supervisor_kernel.jobs.holds import Setback
from supervisor_kernel.jobs.proving import Prover
from supervisor_kernel.jobs.reviewing import Reviewer
from supervisor_kernel.jobs.rules import Decision, Step
from supervisor_kernel.jobs.submitting import session_for
from supervisor_kernel.sessions import log as session_log
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import TURNED_AWAY
from supervisor_kernel.stops.judging import Judging
from supervisor_proto.runtime.errors import StorageError, SupervisorError
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job, Obstacle
from supervisor_proto.v1.judge_pb2 import Judgement
from supervisor_proto.v1.records_pb2 import Attempt
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest
from supervisor_proto.v1.stops_pb2 import STOP_OUTCOME_OUT_OF_BUDGET, ReportStopRequest

log = logging.getLogger(__name__)

# How soon a deadline or the end of a pause is noticed after the machine has slept through it.
CLOCK_CHECK_S = 30
_ANNOUNCED_STEPS = {
    Step.PREPARE,
    Step.SET_UP,
    Step.CHECK_BEFORE,
    Step.REBASE,
    Step.TAKE_COMMITS,
    Step.CHECK,
    Step.REVIEW,
}
_STEPS_THAT_NEED_ROOM = {*_ANNOUNCED_STEPS, Step.COMMIT, Step.TRY_BASE, Step.PROVE, Step.FIND_UNTESTED}

# Given a job's id and its environment. It records what came of it, and does not fail.
Publish = Callable[[str, Environment], Awaitable[None]]


class Runner:
    def __init__(
        self, db: Database, attempts: Attempts, judging: Judging, publish: Publish, job_id: str, worktree: JobWorktree
    ) -> None:
        self._db, self._host, self._attempts, self._judging = db, worktree.host, attempts, judging
        self._job_id, self._worktree, self._publish = job_id, worktree, publish
        self._prover = Prover(db, self._host, self._worktree, self._see_through)
        self._reviewer = Reviewer(db, self._host, attempts, self._worktree, self._wait_for)
        # While the job was stopped, a person may have been at work in its worktree.
        self._may_have_edits = self._job().is_prepared

    async def run(self) -> None:
        while True:
            job = store.with_usage(self._db.read, self._job())
            step = rules.next_step(job, store.holds(self._db.read), now_ms())
            if not isinstance(step, Decision):
                await self._try(step, job)
                continue
            await self._before_deciding(job, step)
            if not await self._db.write_when_possible(steps.decide, self._job_id):
                return

    async def _before_deciding(self, job: Job, decision: Decision) -> None:
        await self._prover.clear_away(self._worktree.seen(job))

    async def _try(self, step: Step, job: Job) -> None:
        try:
            if self._is_announced(step, job):
                await self._db.write(steps.note_step, self._job_id, step.value)
            crash_point(f"before_job_{step.name.lower()}")
            await self._do(step, job)
            crash_point(f"after_job_{step.name.lower()}")
            if step in _STEPS_THAT_NEED_ROOM:
                await self._lift_if_probing(holds.DISK_KEY)
        except StorageError as error:
            setback = Setback(holds.DISK_KEY, Obstacle.OBSTACLE_FULL_DISK, str(error))
            await self._db.write_when_possible(steps.record_setback, self._job_id, setback)
        except SupervisorError as error:
            fault = one_line(self._worktree.secrets.redact(str(error)), 600)
            await self._db.write_when_possible(steps.record_fault, self._job_id, fault)
        except Exception as error:
            log.exception("job %s failed at %s", self._job_id, step.name)
            fault = f"Internal error ({type(error).__name__}). See {self._host.folders.log}."
            await self._db.write_when_possible(steps.record_fault, self._job_id, fault)

    def _is_announced(self, step: Step, job: Job) -> bool:
        return step in _ANNOUNCED_STEPS and (step is not Step.PREPARE or bool(job.place.branch))

    async def _do(self, step: Step, job: Job) -> None:
        record, job = self._db.write_when_possible, self._worktree.seen(job)
        if self._may_have_edits and step in (
            Step.SET_UP,
            Step.CHECK_BEFORE,
            Step.CHANGE_ENGINE,
            Step.ATTEMPT,
            Step.CHECK,
        ):
            # Or they would be put down to whatever runs next. The step is then chosen again.
            await record(steps.record_changes, self._job_id, await self._worktree.commit(job, "changes made by hand"))
            self._may_have_edits = False
            return
        match step:
            case Step.PREPARE:
                await record(steps.record_prepared, self._job_id, await self._prepare(self._worktree, job))
            case Step.SET_UP | Step.CHECK_BEFORE | Step.CHECK:
                await self._run_command(step, job)
            case Step.REBASE | Step.TAKE_COMMITS:
                commit = job.wishes.take_commit if step is Step.TAKE_COMMITS else ""
                await record(steps.record_rebase, self._job_id, await self._bring_in(job, commit), commit)
                self._may_have_edits = False
            case Step.CHANGE_ENGINE:
                position = holds.usable_engine(job, store.holds(self._db.read)) or 0
                fresh = await session_for(self._host, job, job.engines[position], self._worktree.environment)
                await record(steps.change_engine, self._job_id, position, fresh)
            case Step.ATTEMPT:
                await self._attempt(job)
            case Step.COLLECT:
                await record(steps.collect, self._job_id)
            case Step.COMMIT:
                await record(steps.record_work, self._job_id, await self._worktree.commit(job, _commit_subject(job)))
                self._may_have_edits = False
            case Step.JUDGE:
                await record(steps.record_judgement, self._job_id, await self._judge(job))
            case Step.TRY_BASE:
                await self._prover.try_base(job)
            case Step.PROVE:
                await self._prover.go_on(job)
            case Step.REVIEW:
                await self._prover.check_out_for_review(job)
                await self._reviewer.review(job)
            case Step.FIND_UNTESTED:
                await self._prover.search(job)
            case Step.PUBLISH:
                await record(steps.note_step, self._job_id, step.value)
                await self._publish(self._job_id, self._worktree.at_home)
                await record(steps.record_publishing, self._job_id)

    async def _bring_in(self, job: Job, commit: str) -> git.BringInTargetResponse:
        """Its target, or else that commit of its pull request."""
        request = git.BringInTargetRequest(workspace=self._worktree.workspace, place=job.place, commit=commit)
        request.fork_commit = job.wishes.take_fork
        if job.publication.pushes:
            request.last_push.CopyFrom(job.publication.pushes[-1])
        return await self._worktree.call(lambda stub: stub.BringInTarget(request))

    async def _prepare(self, worktree: JobWorktree, job: Job) -> git.PreparePlaceResponse:
        request = git.PreparePlaceRequest(workspace=worktree.workspace, place=job.place, copy=job.spec.copy)
        for earlier in (store.by_id(self._db.read, each) for each in job.spec.after):
            if earlier.changes.commit and earlier.place.repository == job.place.repository:
                request.after.append(earlier.changes.commit)
        return await worktree.call(lambda stub: stub.PreparePlace(request))

    async def _attempt(self, job: Job) -> None:
        check, environment = await self._worktree.begin(job, git.ACTOR_UNSPECIFIED, job.spec.check)
        job = self._worktree.seen(await self._db.write(steps.begin_attempt, self._job_id, uuid.uuid4().hex))
        request = RunTurnRequest(
            attempt_id=job.progress.round.attempt_id,
            session=job.session,
            continues=job.progress.turn_id,
            prompt="\n\n".join(job.progress.to_say),
            options=job.spec.options,
            environment=environment,
        )
        request.options.waits_out_outages = True
        if check:
            request.options.allow_exactly.append(check.strip())
        if job.progress.needs_brief:
            request.postscript = wording.brief(job, check, request.options)
        try:
            await self._attempts.start_turn(request, by_owner=True)
        except SupervisorError:
            await self._db.write_when_possible(steps.collect, self._job_id)
            raise
        await self._wait_for(request.attempt_id)

    async def _run_command(self, step: Step, job: Job) -> None:
        tool, given = ("setup", job.spec.setup) if step is Step.SET_UP else ("check", job.spec.check)
        actor = git.ACTOR_CHECK if step is Step.CHECK else git.ACTOR_SET_UP
        text, environment = await self._worktree.begin(job, actor, given)
        command = own_command(job, tool, text, uuid.uuid4().hex)
        ran = await self._worktree.run(job, command, environment, self._see_through)
        work = await self._worktree.commit(job, f"changes made by the {tool}", after_own_command=True)
        run = self._worktree.command_run(job, ran, job.changes.tree, is_base=step is Step.CHECK_BEFORE)

        setback = excuses.for_check(job, run, work.free_bytes)
        if step is Step.SET_UP:
            has_passed = sessions.has_worked(self._db.read, holds.set_up_key(self._job()))
            setback = excuses.for_set_up(job, run, work.free_bytes, has_passed_before=has_passed)
        if setback:
            await self._db.write_when_possible(steps.record_excused_command, self._job_id, work, setback)
        else:
            await self._db.write_when_possible(steps.record_command, self._job_id, step, run, work)

    async def _see_through(self, command: OwnCommand, environment: Environment) -> Attempt:
        await self._attempts.start_own_command(command, environment)
        return await self._wait_for(command.attempt_id)

    async def _judge(self, job: Job) -> Judgement:
        request = ReportStopRequest(
            request_id=uuid.uuid4().hex,
            attempt_id=job.progress.round.attempt_id,
            settings=job.spec.judge,
            # The judge runs on this machine, wherever the job does.
            environment=self._worktree.at_home,
        )
        # A failing check sends the agent back by itself. All that is asked then is whether it has a question.
        if not job.spec.check or passed(job.check):
            for verdict in [each.verdict async for each in self._judging.report(request)]:
                judgement = verdict.judgement
                judgement.feedback = judgement.feedback if verdict.nudged else ""
                judgement.unfinished |= verdict.outcome == STOP_OUTCOME_OUT_OF_BUDGET
                return judgement
        opinion = await self._judging.opinion(request)
        return Judgement(category=opinion.category, stage=opinion.stage, reason=opinion.reason)

    async def _wait_for(self, attempt_id: str) -> Attempt:
        """Meanwhile hold it to the deadline, show a waiting approval, and lift a hold once the model answers."""
        job = self._job()
        engine_key = job.engines[job.current_engine].key
        is_asking, is_probing = False, self._is_probing(engine_key)

        def has_news(db: Reader) -> bool:
            is_running, has_approval = store.attempt_state(db, attempt_id)
            is_answered = is_probing and sessions.get_attempt(db, attempt_id).was_answered
            return not is_running or has_approval != is_asking or is_answered

        while True:
            attempt, job = sessions.get_attempt(self._db.read, attempt_id), self._job()
            if is_probing and attempt.was_answered:
                await self._lift_if_probing(engine_key)
                await self._lift_if_probing(holds.DISK_KEY)
                is_probing = False
            if is_asking != store.attempt_state(self._db.read, attempt_id)[1]:
                is_asking = not is_asking
                await self._db.write_when_possible(steps.await_approval, self._job_id, waiting=is_asking)
            elif attempt.ended_ms:
                return attempt
            elif not attempt.stop_reason and (why := _reason_to_stop(job)):
                await self._db.write_when_possible(requests.stop_attempt, job.session, why)
            else:
                due_ms = 0 if attempt.stop_reason else job.scheduling.due_ms
                patience_s = min((due_ms - now_ms()) / 1000, CLOCK_CHECK_S) if due_ms else CLOCK_CHECK_S
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._db.until(session_log.topic(attempt.session), has_news), patience_s)

    def _is_probing(self, key: str) -> bool:
        hold = store.holds(self._db.read).get(key)
        return bool(hold and hold.probe_job_id == self._job_id)

    async def _lift_if_probing(self, key: str) -> None:
        if self._is_probing(key):
            await self._db.write_when_possible(store.lift_hold, key)

    def _job(self) -> Job:
        return store.by_id(self._db.read, self._job_id)


def _reason_to_stop(job: Job) -> str:
    if job.wishes.cancel:
        return "The job was cancelled."
    return "The job reached its deadline." if 0 < job.scheduling.due_ms <= now_ms() else ""


def _commit_subject(job: Job) -> str:
    done = job.progress.round
    if not done.attempt_id:
        return f"merge {job.place.target}" if job.progress.set_up_is_stale else "changes made by hand"
    subject = "work until a pause" if done.failure in TURNED_AWAY else f"attempt {job.attempts}"
    return f"{subject}, by {wording.name_of(job.engines[job.current_engine])}" if len(job.engines) > 1 else subject
