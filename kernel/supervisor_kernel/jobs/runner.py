"""Doing the steps that rules.next_step names, for one job, until it stops being `running`."""

import asyncio
import logging
import uuid

from supervisor_kernel.db.database import now_ms
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.effects import store as effects
from supervisor_kernel.jobs import ledger, rules, store
from supervisor_kernel.jobs.commands import command_run, environment_of, own_command, workspace_of
from supervisor_kernel.jobs.rules import Decision, Step
from supervisor_kernel.parts import Parts
from supervisor_kernel.sessions import log as session_log
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops.judging import Judging
from supervisor_proto.runtime.crash_points import crash_point
from supervisor_proto.runtime.errors import BadRoot, SupervisorError, WrongStatus
from supervisor_proto.runtime.job_status import describe_lost_worktree, passed, title
from supervisor_proto.runtime.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, Round
from supervisor_proto.v1.judge_pb2 import Judgement
from supervisor_proto.v1.records_pb2 import Attempt
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest
from supervisor_proto.v1.stops_pb2 import STOP_OUTCOME_OUT_OF_BUDGET, ReportStopRequest

log = logging.getLogger(__name__)

# How soon a deadline or the end of a pause is noticed after the machine has slept through it.
CLOCK_CHECK_S = 30
_QUIET_STEPS = {Step.ATTEMPT, Step.COLLECT, Step.COMMIT, Step.JUDGE}


class Runner:
    def __init__(self, parts: Parts, judging: Judging, job_id: str, environment: Environment) -> None:
        self._parts, self._db, self._judging, self._job_id = parts, parts.db, judging, job_id
        self._environment = environment_of(self._job(), environment)
        self._workspace = workspace_of(parts, self._job(), self._environment)

    async def run(self) -> None:
        while True:
            job = store.with_usage(self._db.read, self._job())
            step = rules.next_step(job, now_ms())
            if isinstance(step, Decision):
                if not await self._db.write_when_possible(ledger.decide, self._job_id):
                    return
                continue
            try:
                if step not in _QUIET_STEPS and (step is not Step.PREPARE or job.place.branch):
                    await self._db.write(ledger.note, self._job_id, Job(reason=step.value))
                crash_point(f"before_job_{step.name.lower()}")
                await self._do(step, job)
                crash_point(f"after_job_{step.name.lower()}")
            except Exception as error:
                if not isinstance(error, SupervisorError):
                    log.exception("job %s failed at %s", self._job_id, step.name)
                    error = SupervisorError(f"Internal error ({type(error).__name__}). See {self._parts.paths.log}.")
                elif isinstance(error, BadRoot) and job.place.branch:
                    error = WrongStatus(describe_lost_worktree(job.place))
                await self._note(fault=one_line(Secrets(self._environment).redact(str(error)), 600))

    async def _do(self, step: Step, job: Job) -> None:
        match step:
            case Step.PREPARE:
                await self._prepare(job)
            case Step.SET_UP:
                run, changes = await self._run_command(job, "setup")
                await self._note(setup=run, changes=changes)
            case Step.CHECK_BEFORE:
                run, changes = await self._run_command(job, "check")
                await self._note(check_before=run, changes=changes)
            case Step.REBASE:
                request = git.BringInTargetRequest(workspace=self._workspace, place=job.place)
                brought = await self._parts.callouts.worktrees(lambda stub: stub.BringInTarget(request))
                await self._db.write_when_possible(ledger.record_rebase, self._job_id, brought)
            case Step.ATTEMPT:
                await self._attempt()
            case Step.COLLECT:
                await self._db.write_when_possible(ledger.collect, self._job_id)
            case Step.COMMIT:
                subject = f"attempt {job.attempts}" if job.round.attempt_id else f"merge {job.place.target}"
                await self._db.write_when_possible(ledger.record_work, self._job_id, await self._commit(job, subject))
            case Step.CHECK:
                run, changes = await self._run_command(job, "check")
                await self._note(check=run, changes=changes, round=Round(checks=job.round.checks + 1))
            case Step.JUDGE:
                await self._note(round=Round(judgement=await self._judge(job)))

    async def _prepare(self, job: Job) -> None:
        request = git.PreparePlaceRequest(workspace=self._workspace, place=job.place, copy=job.spec.copy)
        for earlier in (store.by_id(self._db.read, each) for each in job.spec.after):
            if earlier.changes.commit and earlier.place.repository == job.place.repository:
                request.after.append(earlier.changes.commit)
        prepared = await self._parts.callouts.worktrees(lambda stub: stub.PreparePlace(request))
        job.place.base = prepared.base
        await self._note(place=job.place, changes=prepared.changes, is_prepared=True)

    async def _attempt(self) -> None:
        job = await self._db.write(ledger.begin_attempt, self._job_id, uuid.uuid4().hex)
        request = RunTurnRequest(attempt_id=job.round.attempt_id, session=job.session, continues=job.turn_id)
        request.MergeFrom(
            RunTurnRequest(prompt="\n\n".join(job.to_say), options=job.spec.options, environment=self._environment)
        )
        try:
            await self._parts.attempts.start_turn(request, by_owner=True)
        except SupervisorError:
            await self._db.write_when_possible(ledger.collect, self._job_id)
            raise
        await self._see_through(request.attempt_id)

    async def _run_command(self, job: Job, tool: str) -> tuple[CommandRun, git.Changes]:
        # What is there beforehand must not be taken for something that the command left.
        before = await self._commit(job, "changes made by hand") if job.round.resumed else job.changes
        command = own_command(job, tool, uuid.uuid4().hex)
        await self._parts.attempts.start_own_command(command, self._environment)
        attempt = await self._see_through(command.attempt_id)
        run = command_run(attempt, next(effects.of_attempt(self._db.read, attempt.attempt_id)), before.tree)
        return run, await self._commit(job, f"changes made by the {tool}", after_own_command=True)

    async def _commit(self, job: Job, subject: str, *, after_own_command: bool = False) -> git.Changes:
        request = git.CommitWorkRequest(workspace=self._workspace, place=job.place, protect=job.spec.protect)
        request.message = f"{title(job)}: {subject}\n\n{one_line(job.spec.prompt, 500)}\n"
        request.after_own_command = after_own_command
        return (await self._parts.callouts.worktrees(lambda stub: stub.CommitWork(request))).changes

    async def _judge(self, job: Job) -> Judgement:
        request = ReportStopRequest(
            request_id=uuid.uuid4().hex, attempt_id=job.round.attempt_id, settings=job.spec.judge
        )
        request.environment.CopyFrom(self._environment)
        # A failing check sends the agent back by itself. All that is asked then is whether it has a question.
        if not job.spec.check or passed(job.check):
            for verdict in [each.verdict async for each in self._judging.report(request)]:
                judgement = verdict.judgement
                judgement.feedback = judgement.feedback if verdict.nudged else ""
                judgement.unfinished |= verdict.outcome == STOP_OUTCOME_OUT_OF_BUDGET
                return judgement
        opinion = await self._judging.opinion(request)
        return Judgement(category=opinion.category, stage=opinion.stage, reason=opinion.reason)

    async def _see_through(self, attempt_id: str) -> Attempt:
        """Wait for an attempt, holding it to the deadline and showing when it waits for an approval."""
        job, asking = self._job(), False

        def changed(db: Reader) -> bool:
            running, waits = store.attempt_state(db, attempt_id)
            return not running or waits != asking

        while not (attempt := sessions.get_attempt(self._db.read, attempt_id)).ended_ms:
            job = self._job()
            if not attempt.stop_reason and (job.wants_cancel or 0 < job.due_ms <= now_ms()):
                why = "The job was cancelled." if job.wants_cancel else "The job reached its deadline."
                await self._db.write_when_possible(ledger.stop_attempt, job.session, why)
                continue
            remaining_s = (job.due_ms - now_ms()) / 1000 if job.due_ms and not attempt.stop_reason else CLOCK_CHECK_S
            try:
                async with asyncio.timeout(min(remaining_s, CLOCK_CHECK_S)):
                    await self._db.until(session_log.topic(job.session), changed)
            except TimeoutError:
                continue
            if asking or not sessions.get_attempt(self._db.read, attempt_id).ended_ms:
                asking = not asking
                await self._db.write_when_possible(ledger.await_approval, self._job_id, waiting=asking)
        if asking:
            await self._db.write_when_possible(ledger.await_approval, self._job_id, waiting=False)
        return attempt

    def _job(self) -> Job:
        return store.by_id(self._db.read, self._job_id)

    async def _note(self, **facts: object) -> None:
        await self._db.write_when_possible(ledger.note, self._job_id, Job(**facts))  # type: ignore[arg-type]
