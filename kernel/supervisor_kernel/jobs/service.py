import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial

from supervisor_kernel.attempts.opening import given_or_own
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.effects.rules import check_allow_rules
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import diffs, requests, store, views
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_kernel.jobs.dry_runs import DryRuns
from supervisor_kernel.jobs.landing.landing import Landing
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_kernel.jobs.submitting import Submission, check_change
from supervisor_kernel.sessions.rules import check_attempt_id
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded, WrongStatus
from supervisor_proto.runtime.records.actions import ANSWER_PLACEHOLDER
from supervisor_proto.runtime.rpc.channels import batched
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2_grpc import JobServiceServicer


class JobService(JobServiceServicer):
    def __init__(self, db: Database, host: Host, scheduler: Scheduler, landing: Landing, dry_runs: DryRuns) -> None:
        self._db, self._host, self._scheduler, self._landing = db, host, scheduler, landing
        self._dry_runs, self._seating = dry_runs, scheduler.seating

    async def SubmitJobs(self, request: api.SubmitJobsRequest, context: Context) -> api.SubmitJobsResponse:
        request_id, environment = request.request_id or uuid.uuid4().hex, given_or_own(request.environment)
        if known := store.of_request(self._db.read, request_id):
            return api.SubmitJobsResponse(jobs=map(self._shown, known))
        drafts = await Submission(self._db, self._host, self._seating.clusters, environment).drafts(request.specs)
        jobs = await self._give(lambda: self._db.write(requests.submit, request_id, drafts), environment)
        return api.SubmitJobsResponse(jobs=map(self._shown, jobs))

    async def DryRunJobs(
        self, request: api.DryRunJobsRequest, context: Context
    ) -> AsyncIterator[api.DryRunJobsResponse]:
        environment = given_or_own(request.environment)
        drafts = await Submission(self._db, self._host, self._seating.clusters, environment).drafts(request.specs)
        jobs = [job for job, _ in drafts]
        requests.admit(self._db.read, jobs)
        for page in batched(jobs):
            yield api.DryRunJobsResponse(jobs=page)
        async with aclosing(self._dry_runs.probes(request, drafts, environment)) as probes:
            async for probe in probes:
                yield api.DryRunJobsResponse(probe=probe)

    async def EndDryRun(self, request: api.EndDryRunRequest, context: Context) -> api.EndDryRunResponse:
        await self._dry_runs.end(request.dry_run_id)
        return api.EndDryRunResponse()

    async def GetJob(self, request: api.GetJobRequest, context: Context) -> api.GetJobResponse:
        return api.GetJobResponse(job=self._shown(store.get(self._db.read, request.job)))

    async def ListJobs(self, request: api.ListJobsRequest, context: Context) -> AsyncIterator[api.ListJobsResponse]:
        listing = store.unlanded_or_since if request.with_unlanded else store.since
        for page in batched(map(self._shown, listing(self._db.read, request.since_ms))):
            yield api.ListJobsResponse(jobs=page)

    async def WatchJobs(self, request: api.WatchJobsRequest, context: Context) -> AsyncIterator[api.WatchJobsResponse]:
        told: dict[str, api.Job | None] = {store.get(self._db.read, name).job_id: None for name in request.jobs}

        def is_over(job: api.Job | None) -> bool:
            return bool(job and job.settled and not (request.through_approvals and job.need == api.NEED_APPROVAL))

        def news(db: Reader) -> list[api.Job]:
            with db.snapshot():
                jobs = [store.by_id(db, job_id) for job_id in told]
            return [job for job in jobs if not (last := told[job.job_id]) or job.revision != last.revision]

        while not all(map(is_over, told.values())):
            for job in await self._db.until(store.QUEUE_TOPIC, news):
                told[job.job_id] = job
                yield api.WatchJobsResponse(job=self._shown(job))

    async def ResumeJobs(self, request: api.ResumeJobsRequest, context: Context) -> api.ResumeJobsResponse:
        environment = given_or_own(request.environment)
        check_allow_rules(request.allow)
        if len(request.reply.encode()) > limits.JOB_PROMPT_BYTES:
            raise LimitExceeded(f"A reply may be {limits.JOB_PROMPT_BYTES // limits.MIB} MiB at most.", field="reply")
        if request.reply.strip(" \r\n'\"").upper() == ANSWER_PLACEHOLDER:
            raise InvalidArgument(
                f"Nothing was sent. Write your answer in place of {ANSWER_PLACEHOLDER}.", field="reply"
            )
        changed = api.Job()
        if request.job:
            job = store.get(self._db.read, request.job)
            self._landing.check_free(job)
            secrets = Secrets(environment, *(engine.worker.api_key_env for engine in job.engines))
            request.reply = secrets.redact(request.reply)
            changed = await check_change(self._host, self._seating.clusters, job, request, environment)
            self._landing.check_free(job)
        elif request.change.ListFields() or request.prove or request.commit:
            raise InvalidArgument("A change of settings, a proof or a commit is for one job. Name it.", field="change")
        in_hand = self._landing.in_hand()
        jobs = await self._give(lambda: self._db.write(requests.resume, request, changed, in_hand), environment)
        return api.ResumeJobsResponse(jobs=map(self._shown, jobs), warnings=changed.warnings)

    async def CancelJob(self, request: api.CancelJobRequest, context: Context) -> api.CancelJobResponse:
        job_ids = await self._db.write(requests.cancel, request)
        for job_id in job_ids:
            await self._db.until(store.QUEUE_TOPIC, partial(_has_stopped, job_id=job_id))
        self._seating.tidy_after((store.by_id(self._db.read, job_id) for job_id in job_ids), None)
        named = self._shown(store.by_id(self._db.read, job_ids[0])) if request.job else None
        return api.CancelJobResponse(job=named, job_ids=job_ids)

    async def GetJobWorkspace(
        self, request: api.GetJobWorkspaceRequest, context: Context
    ) -> api.GetJobWorkspaceResponse:
        job = store.get(self._db.read, request.job)
        if not job.is_prepared or job.is_cleaned:
            raise WrongStatus(f"Job {job.name} has no worktree {'any more' if job.is_cleaned else 'yet'}.")
        if requests.is_at_work(job):
            raise WrongStatus(f"Job {job.name} is at work. Wait for it, or cancel it: its work stays.")
        worktree = JobWorktree(self._db, self._host, job, given_or_own(request.environment))
        return api.GetJobWorkspaceResponse(workspace=await worktree.workspace_for_a_person(job))

    async def DiffJob(self, request: api.DiffJobRequest, context: Context) -> api.DiffJobResponse:
        job = store.get(self._db.read, request.job)
        return api.DiffJobResponse(patch=await self._landing.diff(job, given_or_own(request.environment)))

    async def ReadJobDiff(self, request: api.ReadJobDiffRequest, context: Context) -> api.ReadJobDiffResponse:
        return await diffs.read(self._db, self._host, request, given_or_own(request.environment))

    async def MergeJob(self, request: api.MergeJobRequest, context: Context) -> api.MergeJobResponse:
        request.request_id = request.request_id or uuid.uuid4().hex
        check_attempt_id(request.request_id)
        answer = await self._landing.merge(request, given_or_own(request.environment))
        self._shown(answer.job)
        return answer

    async def CleanJobs(self, request: api.CleanJobsRequest, context: Context) -> api.CleanJobsResponse:
        environment, before = given_or_own(request.environment), store.ended_with_a_place(self._db.read)
        answer = await self._landing.clean(request, environment)
        self._seating.tidy_after(before, environment)
        return answer

    async def _give(self, write: Callable[[], Awaitable[list[api.Job]]], environment: Environment) -> list[api.Job]:
        """Commit, and give `environment` to the jobs that the commit returns."""

        async def write_and_give() -> list[api.Job]:
            async with self._scheduler.giving(environment) as given_to:
                jobs = await write()
                given_to.extend(job.job_id for job in jobs)
            return jobs

        # The commit happens whether or not the caller stays.
        return await asyncio.shield(write_and_give())

    def _shown(self, job: api.Job) -> api.Job:
        return views.shown(self._db.read, job)


def _has_stopped(db: Reader, job_id: str) -> bool:
    return not store.by_id(db, job_id).wishes.cancel
