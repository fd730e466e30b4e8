import uuid

from supervisor_kernel.attempts.opening import given_or_own
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.jobs import views
from supervisor_kernel.jobs.landing.landing import Landing
from supervisor_kernel.jobs.pulls.publishing import Publisher
from supervisor_kernel.jobs.pulls.syncing import Sync
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_proto.runtime.records.job_status import MERGED
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.forges_pb2_grpc import PullRequestServiceServicer


class PullRequestService(PullRequestServiceServicer):
    def __init__(self, db: Database, host: Host, scheduler: Scheduler, landing: Landing, publisher: Publisher) -> None:
        self._db, self._host, self._scheduler, self._landing = db, host, scheduler, landing
        self._publisher = publisher

    async def FindIssues(self, request: api.FindIssuesRequest, context: Context) -> api.FindIssuesResponse:
        db = self._db.read
        workspace = self._host.workspace(request.query.root, uuid.uuid4().hex, given_or_own(request.environment))
        reading = api.ReadIssuesRequest(workspace=workspace, query=request.query)
        of_issues = [job for job in jobs.since(db, 0) if job.spec.issue.url]
        kept = [job for job in of_issues if job.status == MERGED or not job.is_cleaned]
        reading.jobs.update({job.spec.issue.url: jobs.handle_of(db, job) for job in [*of_issues, *kept]})
        reading.discarded.extend(reading.jobs.keys() - {job.spec.issue.url for job in kept})
        found = await self._host.forges(lambda stub: stub.ReadIssues(reading))
        return api.FindIssuesResponse(issues=found.issues, fetched=found.fetched)

    async def PublishJob(self, request: api.PublishJobRequest, context: Context) -> api.PublishJobResponse:
        job_id = jobs.get(self._db.read, request.job).job_id
        publishing = self._publisher.as_asked(job_id, request, given_or_own(request.environment))
        done = await self._publisher.see_through(publishing)
        return api.PublishJobResponse(job=views.shown(self._db.read, jobs.by_id(self._db.read, job_id)), done=done)

    async def SyncJobs(self, request: api.SyncJobsRequest, context: Context) -> api.SyncJobsResponse:
        environment = given_or_own(request.environment)
        sync = Sync(self._db, self._scheduler, self._landing, self._publisher, request, environment)
        return await self._publisher.see_through(sync.run())
