"""Running a job's trials, one for each call. Which trial comes next, and what they add up to, is decided in `proof`."""

import asyncio
import logging
import uuid

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import store as effects
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import excuses, grading, steps, store
from supervisor_kernel.jobs.commands import JobWorktree, SeeThrough, own_command
from supervisor_kernel.proof import rules
from supervisor_kernel.proof import store as reports
from supervisor_kernel.proof.results import Result
from supervisor_kernel.proof.trials import Wanted
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.job_status import describe_trial, passed
from supervisor_proto.v1 import proof_pb2 as api
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job
from supervisor_proto.v1.proof_pb2 import Proof, Trial
from supervisor_proto.v1.worktrees_pb2 import BeginStepResponse

log = logging.getLogger(__name__)

# For how long another job's run on the same base stands for this one's.
_BASE_IS_FRESH_MS = 12 * 3_600_000


class Prover:
    def __init__(self, db: Database, host: Host, worktree: JobWorktree, see_through: SeeThrough) -> None:
        self._db, self._host, self._worktree, self._see_through = db, host, worktree, see_through
        self._has_checkout = False
        # Set while the checkout holds a set-up that has not been torn down.
        self._teardown: BeginStepResponse | None = None

    async def go_on(self, job: Job) -> None:
        """Outline the change, or run the next trial, or record the grade."""
        record = self._db.write_when_possible
        if not grading.is_current(job):
            request = api.OutlineChangeRequest(work=self._work(job))
            outline = (await self._host.proofs(lambda stub: stub.OutlineChange(request))).outline
            outline = self._worktree.secrets.redact_message(outline)
            await record(_record_proof, job.job_id, Proof(tree=job.changes.tree, base=job.place.base, outline=outline))
            return
        # In a thread, since a report may list many thousands of tests.
        outcome = await asyncio.to_thread(rules.graded, _evidence(self._db.read, job))
        if isinstance(outcome, Proof):
            await record(_record_proof, job.job_id, outcome)
        elif trial := await self._try(job, outcome):
            await record(_record_trial, job.job_id, trial)

    async def try_base(self, job: Job) -> None:
        trial = _base_trial_of_another(self._db.read, job) or await self._try(job, Wanted(api.TRIAL_KIND_BASE))
        if trial:
            trial.commit = job.place.base
            await self._db.write_when_possible(_record_trial, job.job_id, trial)

    async def search(self, job: Job) -> None:
        """Undo one more hunk, or end the search for untested lines."""
        hunk = rules.next_hunk(job.proof, job.spec.proof)
        longest_ms = self._timeout_ms(job, api.TRIAL_KIND_WITHOUT_HUNK)
        if not hunk or 0 < job.scheduling.due_ms <= now_ms() + longest_ms:
            await self._db.write_when_possible(_record_end_of_search, job.job_id)
        elif trial := await self._try(job, Wanted(api.TRIAL_KIND_WITHOUT_HUNK), hunk):
            ignored = {*job.proof.tests.flaky, *_evidence(self._db.read, job).known_failures}
            is_unnoticed = _result(self._db.read, trial).is_green(ignored)
            await self._db.write_when_possible(_record_trial, job.job_id, trial, is_untested=is_unnoticed)

    async def check_out_for_review(self, job: Job) -> None:
        await self._prepare(job, api.PrepareTrialRequest(kind=api.TRIAL_KIND_REVIEW))

    async def clear_away(self, job: Job) -> None:
        """If it cannot be done now, the checkout goes when the job is cleaned."""
        if not self._has_checkout:
            return
        self._has_checkout = False
        await self._tear_down(job)
        request = api.RemoveTrialRequest(workspace=self._worktree.workspace, place=job.place)
        try:
            await self._host.proofs(lambda stub: stub.RemoveTrial(request))
        except SupervisorError as error:
            log.warning("the trial checkout of job %s was not removed: %s", job.job_id, error.reason)

    async def _try(self, job: Job, wanted: Wanted, hunk: api.CodeHunk | None = None) -> Trial | None:
        """None if the machine was at fault. The job then pauses, and the trial is run again."""
        began_ms, kind = now_ms(), wanted.kind
        await self._db.write(steps.note_step, job.job_id, f"Trying {describe_trial(kind)}.")
        request = api.PrepareTrialRequest(kind=kind, failing=wanted.failing, hunk=hunk)
        request.setup, request.teardown = job.spec.setup, job.spec.teardown
        request.copy.extend(job.spec.copy)
        prepared = await self._prepare(job, request)
        if not prepared.commit:
            return Trial(kind=kind)

        if prepared.needs_set_up and job.spec.teardown:
            self._teardown = prepared.teardown
        run = await self._set_up(job, prepared.setup) if prepared.needs_set_up else None
        set_up_failed, check_began_ms = bool(run and not passed(run)), now_ms()
        if run and set_up_failed:
            setback = excuses.for_set_up(job, run, prepared.free_bytes, has_passed_before=True)
        else:
            run = await self._run(job, "check", prepared.check, self._timeout_ms(job, kind))
            setback = excuses.for_check(job, run, prepared.free_bytes)
        if setback:
            await self._db.write_when_possible(steps.record_excused_command, job.job_id, None, setback)
            return None
        trial = grading.trial_of(run, kind, prepared.commit)
        trial.MergeFrom(Trial(set_up_failed=set_up_failed, planted=prepared.planted, hunk=hunk))
        trial.check_ms, trial.total_ms = max(now_ms() - check_began_ms, 0), max(now_ms() - began_ms, 0)
        return trial

    async def _prepare(self, job: Job, request: api.PrepareTrialRequest) -> api.PrepareTrialResponse:
        request.work.CopyFrom(self._work(job))
        request.trial_place.CopyFrom(self._host.trial_place_for(job.place, job.job_id))
        self._has_checkout = True
        return await self._host.proofs(lambda stub: stub.PrepareTrial(request))

    async def _set_up(self, job: Job, begun: BeginStepResponse) -> CommandRun:
        run = await self._run(job, "setup", begun, job.spec.check_timeout_ms or limits.JOB_CHECK_MS)
        if passed(run):
            place = self._host.trial_place_for(job.place, job.job_id)
            noting = api.NoteSetUpRequest(workspace=self._worktree.workspace, trial_place=place)
            await self._host.proofs(lambda stub: stub.NoteSetUp(noting))
        return run

    async def _tear_down(self, job: Job) -> None:
        """Its failure says nothing about the work, so it is only in the job's log."""
        teardown, self._teardown = self._teardown, None
        if not teardown:
            return
        await self._db.write_when_possible(_record_teardown, job.job_id)
        try:
            await self._run(job, "teardown", teardown, job.spec.check_timeout_ms or limits.JOB_CHECK_MS)
        except SupervisorError as error:
            log.warning("the trial checkout of job %s was not torn down: %s", job.job_id, error.reason)

    async def _run(self, job: Job, tool: str, begun: BeginStepResponse, timeout_ms: int) -> CommandRun:
        command = own_command(job, tool, begun.command, uuid.uuid4().hex)
        command = command._replace(place=self._host.trial_place_for(job.place, job.job_id), timeout_ms=timeout_ms)
        ran = await self._worktree.run(job, command, self._worktree.environment_for(begun), self._see_through)
        return self._worktree.command_run(job, ran, job.changes.tree)

    def _timeout_ms(self, job: Job, kind: api.TrialKind.ValueType) -> int:
        return rules.timeout_ms(job.proof, kind, job.spec.check_timeout_ms or limits.JOB_CHECK_MS)

    def _work(self, job: Job) -> api.Work:
        work = api.Work(workspace=self._worktree.workspace, place=job.place, tree=job.changes.tree)
        work.check, work.wants_hunks = job.spec.check, grading.wants_trials(job) and rules.budget_ms(job.spec.proof) > 0
        work.tests.extend(job.spec.proof.tests)
        return work


def _evidence(db: Reader, job: Job) -> rules.Evidence:
    own = grading.trial_of(job.check, api.TRIAL_KIND_WHOLE, job.changes.commit)
    has_base = job.HasField("base_trial") and grading.has_base_trial(job)
    return rules.Evidence(
        proof=job.proof,
        settings=job.spec.proof,
        wants_trials=grading.wants_trials(job),
        results=[_result(db, each) for each in job.proof.trials if each.kind != api.TRIAL_KIND_WITHOUT_HUNK],
        base=Result(job.base_trial, "", reports.find_report(db, job.base_trial.effect_id)) if has_base else None,
        own=_result(db, own) if job.spec.check else None,
    )


def _result(db: Reader, trial: Trial) -> Result:
    output = effects.get(db, trial.effect_id).result if trial.effect_id else ""
    return Result(trial, output, reports.find_report(db, trial.effect_id))


def _base_trial_of_another(db: Reader, job: Job) -> Trial | None:
    """It names tests and known failures. It is never what shows a change to be needed, since the machine may differ."""

    def conditions(each: Job) -> tuple[object, ...]:
        spec = each.spec
        return spec.settings.root, spec.setup, spec.check, list(spec.copy), list(spec.proof.junit)

    recent = (
        each for each in store.since(db, now_ms() - _BASE_IS_FRESH_MS) if each.started_ms > now_ms() - _BASE_IS_FRESH_MS
    )
    same = (each for each in recent if each.base_trial.commit == job.place.base and conditions(each) == conditions(job))
    trials = (each.base_trial for each in same)
    return next((each for each in trials if not (each.set_up_failed or each.was_killed)), None)


def _record_proof(tx: Tx, job_id: str, proof: Proof) -> None:
    with store.changing(tx, job_id) as job:
        job.proof.CopyFrom(proof)


def _record_trial(tx: Tx, job_id: str, trial: Trial, *, is_untested: bool = False) -> None:
    with store.changing(tx, job_id) as job:
        job.progress.excused_failures = 0
        if trial.kind == api.TRIAL_KIND_BASE:
            job.base_trial.CopyFrom(trial)
        else:
            job.proof.trials.append(trial)
        if is_untested:
            job.proof.untested.append(trial.hunk)


def _record_teardown(tx: Tx, job_id: str) -> None:
    """It may remove what the job's own worktree uses too, such as a database named after the job's index."""
    with store.changing(tx, job_id) as job:
        job.ClearField("setup")


def _record_end_of_search(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        rules.end_search(job.proof)
