"""Reading a job's pull request, and acting on what is new there."""

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.jobs import requests, views
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.jobs.landing.landing import Landing
from supervisor_kernel.jobs.pulls import rules, store, wording
from supervisor_kernel.jobs.pulls.publishing import PASSING_FAULTS, Publisher
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Busy, SupervisorError
from supervisor_proto.runtime.records.job_status import MERGED
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.forges_pb2 import Synced, SyncOutcome
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.pulls_pb2 import PULL_STATE_CLOSED, PULL_STATE_MERGED


class Sync:
    """One pass over the jobs of one request."""

    def __init__(
        self,
        db: Database,
        scheduler: Scheduler,
        landing: Landing,
        publisher: Publisher,
        request: api.SyncJobsRequest,
        environment: Environment,
    ) -> None:
        self._db, self._scheduler, self._landing, self._publisher = db, scheduler, landing, publisher
        self._request, self._environment = request, environment
        # By repository. A forge that is down is not waited for again for each job.
        self._delays: dict[str, str] = {}

    async def run(self) -> api.SyncJobsResponse:
        db, answer = self._db.read, api.SyncJobsResponse()
        named = {job.job_id: job for job in (jobs.get(db, name) for name in self._request.jobs)}
        unlanded = (job for job in jobs.unlanded_or_since(db, now_ms()) if job.status != MERGED and not job.is_cleaned)
        for job in named.values() or [job for job in unlanded if rules.is_followed(job)]:
            synced = await self._with_faults_as_outcomes(job)
            synced.job.CopyFrom(views.shown(db, jobs.by_id(db, job.job_id)))
            was_closed = job.publication.pull.state == PULL_STATE_CLOSED
            if named or not (was_closed and synced.job.publication.pull.state == PULL_STATE_CLOSED):
                answer.synced.append(synced)
        answer.cost_microusd, answer.starts = store.last_day(db, now_ms())
        answer.is_budget_spent = rules.is_spent(self._request.budget, answer.cost_microusd, answer.starts)
        answer.jobs_under_way = sum(not job.settled for job in jobs.unfinished(db))
        return answer

    async def _with_faults_as_outcomes(self, job: Job) -> Synced:
        repository = job.place.repository
        try:
            if repository not in self._delays:
                async with self._publisher.turns[job.job_id]:
                    return await self._sync(job.job_id)
        except PASSING_FAULTS as error:
            self._delays[repository] = str(error)
        except Busy as error:
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_HELD, detail=str(error))
        except SupervisorError as error:
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_REFUSED, detail=str(error))
        return Synced(outcome=SyncOutcome.SYNC_OUTCOME_DELAYED, detail=self._delays[repository])

    async def _sync(self, job_id: str) -> Synced:
        job = jobs.by_id(self._db.read, job_id)
        if why_not := _why_not_read(job):
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_UNCHANGED, detail=why_not)
        is_polling = self._request.is_polling
        seen = await self._publisher.look(job_id, self._environment, with_feedback=True, is_polling=is_polling)
        job = jobs.by_id(self._db.read, job_id)
        if why_not := _why_not_read(job):
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_UNCHANGED, detail=why_not)

        if seen.pull.state == PULL_STATE_MERGED:
            return await self._record_merge(job, seen)
        if seen.pull.state == PULL_STATE_CLOSED:
            discard = f"agent-supervisor job clean --discard {jobs.handle_of(self._db.read, job)}"
            detail = f"Its pull request was closed, and not merged. Its work stays until `{discard}`."
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_CLOSED, detail=detail)
        # A person who names the job wants another try at commits that its agent did not keep.
        is_new_tip = seen.has_others_commits and (self._request.jobs or seen.tip not in job.publication.heard)
        if seen.feedback or is_new_tip:
            return await self._wake(job, seen)
        if rules.is_out_of_date(job):
            with self._landing.holding(job):
                if await self._publisher.unasked(job_id, self._environment):
                    return Synced(
                        outcome=SyncOutcome.SYNC_OUTCOME_PUBLISHED, detail="Its pull request is now up to date."
                    )
        problem = jobs.by_id(self._db.read, job_id).publication.problem
        outcome = SyncOutcome.SYNC_OUTCOME_HELD if problem else SyncOutcome.SYNC_OUTCOME_UNCHANGED
        no_news = "Nothing is new." if seen.pull.number else "It has no pull request. `job pr` opens one."
        return Synced(outcome=outcome, detail=problem or no_news)

    async def _record_merge(self, job: Job, seen: api.ReadPullResponse) -> Synced:
        with self._landing.holding(job):
            # As after a merge here, jobs that were cancelled because of this one may be queued again.
            async with self._scheduler.giving(self._environment) as given_to:
                await self._db.write(store.record_merge, job.job_id, seen)
                given_to.append(job.job_id)
        return Synced(outcome=SyncOutcome.SYNC_OUTCOME_MERGED, detail=jobs.by_id(self._db.read, job.job_id).reason)

    async def _wake(self, job: Job, seen: api.ReadPullResponse) -> Synced:
        secrets = Secrets(self._environment, *(engine.worker.api_key_env for engine in job.engines))
        feedback = wording.within_one_reply(secrets.redact_message(seen).feedback)
        news = wording.news(feedback, has_commits=seen.has_others_commits)
        if obstacle := self._obstacle(job, feedback, has_commits=seen.has_others_commits):
            return Synced(outcome=SyncOutcome.SYNC_OUTCOME_HELD, detail=f"{news} {obstacle}")
        with self._landing.holding(job):
            async with self._scheduler.giving(self._environment) as given_to:
                resumed = await self._db.write(store.record_feedback, job, feedback, seen)
                given_to.extend(each.job_id for each in resumed)
        return Synced(outcome=SyncOutcome.SYNC_OUTCOME_WOKEN, detail=news)

    def _obstacle(self, job: Job, feedback: list[api.Feedback], *, has_commits: bool) -> str:
        # Guarantee 10: nothing on a forge undoes a person's stop, or answers a question that was put to them.
        if job.status not in rules.FINISHED:
            return f"That waits, because the job is {rules.status_of(job)}. `job resume` sets it going."
        if rules.has_had_its_ci_rounds(job, feedback) and not (has_commits or self._request.jobs):
            sync = f"agent-supervisor job sync {jobs.handle_of(self._db.read, job)}"
            return f"The agent has had {limits.CI_ROUNDS} tries at CI. `{sync}` gives it another."
        if rules.is_spent(self._request.budget, *store.last_day(self._db.read, now_ms())):
            return "That waits, because the daily budget is spent."
        return ""


def _why_not_read(job: Job) -> str:
    if job.status == MERGED or job.is_cleaned:
        return f"It was {'merged' if job.status == MERGED else 'discarded'}."
    if requests.is_at_work(job) or not job.settled:
        return "It is at work. Its pull request is read once it has stopped."
    if not (job.place.branch and job.is_prepared):
        return "It has no branch, so it has no pull request."
    return ""
