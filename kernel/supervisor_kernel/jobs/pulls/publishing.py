"""Bringing the forge up to date with a job's finished work.

Guarantee 2, never twice: a forge can act on a request and lose the reply, and the kernel can die between the two.
Sending it again could open a second pull request. So each change is journaled before it is sent, and every try begins
with a look at the forge. That settles whatever gave no receipt, and only what the forge still lacks is then done.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.jobs import views
from supervisor_kernel.jobs.landing.landing import Landing
from supervisor_kernel.jobs.messages import trailers
from supervisor_kernel.jobs.pulls import rules, store, wording
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import (
    ForgeUnavailable,
    ServiceLost,
    SupervisorError,
    WrongStatus,
    is_refusal,
)
from supervisor_proto.runtime.records.job_status import check_has_not_moved
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import Grade
from supervisor_proto.v1.pulls_pb2 import PULL_STATE_OPEN, PullState, Push
from supervisor_proto.v1.tool_host_pb2 import Workspace

if TYPE_CHECKING:
    from supervisor_proto.v1.forges_pb2_grpc import ForgeServiceAsyncStub

log = logging.getLogger(__name__)
T = TypeVar("T")

# Such a fault may pass by itself.
PASSING_FAULTS = (ForgeUnavailable, ServiceLost)
_FIRST_RETRY_S, _LONGEST_RETRY_S = 5, 600

Send = Callable[["ForgeServiceAsyncStub", Workspace], Awaitable[object]]


class Publisher:
    def __init__(self, db: Database, host: Host, activity: Activity, landing: Landing) -> None:
        self._db, self._host, self._activity, self._landing = db, host, activity, landing
        self._tasks = Tasks(_log_unexpected)
        self._retrying: dict[str, asyncio.Task[None]] = {}
        # By job. A look settles effects, so none may be in flight meanwhile.
        self.turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def close(self) -> None:
        await self._tasks.cancel()

    async def see_through(self, work: Coroutine[Any, Any, T]) -> T:
        """Even if the caller leaves, which would otherwise leave an effect with no receipt."""

        async def holding_the_kernel() -> T:
            with self._activity.holding("publish"):
                return await work

        return await asyncio.shield(self._tasks.start(holding_the_kernel()))

    async def as_asked(self, job_id: str, request: api.PublishJobRequest, environment: Environment) -> list[str]:
        """For `job pr`. Returns the tools of the effects that it needed."""
        async with self.turns[job_id]:
            return await self._as_asked(self._job(job_id), request, environment)

    async def as_last_step(self, job_id: str, environment: Environment) -> None:
        """Nothing that goes wrong here fails the job."""
        async with self.turns[job_id]:
            with suppress(SupervisorError):
                await self.unasked(job_id, environment)

    async def unasked(self, job_id: str, environment: Environment) -> list[str]:
        """In the job's turn. Whatever it raises is on record as the publication's problem."""
        job = self._job(job_id)
        if not rules.may_go_unasked(job):
            why = f"Its work is suspect, so it was not pushed. `agent-supervisor job pr {job.handle}` pushes it anyway."
            await self._note_problem(job_id, why if job.publication.pull.number else "", is_owed=False)
            return []
        try:
            return await self._publish(job, environment, insists_on_draft=False)
        except SupervisorError as error:
            await self._note_failure(job_id, error, environment)
            raise

    async def look(
        self, job_id: str, environment: Environment, *, with_feedback: bool = False, is_polling: bool = False
    ) -> api.ReadPullResponse:
        """In the job's turn."""
        job = self._job(job_id)
        request = api.ReadPullRequest(workspace=self._workspace(job, job_id, environment), job=job)
        request.with_feedback, request.is_polling = with_feedback, is_polling
        seen = await self._host.forges(lambda stub: stub.ReadPull(request))
        is_unsettled = job.publication.HasField("unsettled_push") or store.unsettled_effects(self._db.read, job)
        if is_unsettled or seen.pull != job.publication.pull:
            await self._db.write(store.record_look, job_id, seen)
        return seen

    async def _as_asked(self, job: Job, request: api.PublishJobRequest, environment: Environment) -> list[str]:
        check_has_not_moved(job, request.commit)
        if job.status not in rules.FINISHED:
            raise WrongStatus(
                f"Job {job.name} is {rules.status_of(job)}. Only finished, unmerged work gets a pull request."
            )
        rules.check_can_publish(job, jobs.before(self._db.read, job))
        with self._landing.holding(job):
            await self._db.write(store.record_request, job.job_id, draft=request.draft)
            try:
                return await self._publish(self._job(job.job_id), environment, insists_on_draft=True)
            except PASSING_FAULTS as error:
                await self._note_failure(job.job_id, error, environment)
                raise ForgeUnavailable(
                    f"{error}\nThe supervisor keeps trying. `job show {job.handle}` says how."
                ) from None
            except SupervisorError:
                # The person is told now, so it is no item for the inbox.
                await self._note_problem(job.job_id, "", is_owed=False)
                raise

    async def _publish(self, job: Job, environment: Environment, *, insists_on_draft: bool) -> list[str]:
        rules.check_can_publish(job, jobs.before(self._db.read, job))
        done: list[str] = []
        # A lost reply is no outage, so there is a second look at once.
        with suppress(*PASSING_FAULTS):
            await self._try(job.job_id, environment, done, insists_on_draft=insists_on_draft)
            return done
        await self._try(job.job_id, environment, done, insists_on_draft=insists_on_draft)
        return list(dict.fromkeys(done))

    async def _try(self, job_id: str, environment: Environment, done: list[str], *, insists_on_draft: bool) -> None:
        """Adds to `done` the tool of each effect that it dispatches."""
        seen = await self.look(job_id, environment)
        job, pull = self._job(job_id), seen.pull
        if pull.number and pull.state != PULL_STATE_OPEN:
            raise WrongStatus(
                f"Its pull request is {word(PullState, pull.state)}, so nothing was pushed: {pull.url}\n"
                f"`agent-supervisor job sync {job.handle}` records a merge. One that is closed can be reopened there."
            )
        drafted = await self._draft(job, seen, environment)
        push, text, status = drafted.push, drafted.text, drafted.status

        async def perform(tool: str, arguments: Mapping[str, object], send: Send) -> None:
            done.append(tool)
            await self._journaled(job, environment, tool, arguments, send, push if tool == rules.PUSH else None)

        if drafted.needs_push:
            await perform(
                rules.PUSH,
                {"branch": job.place.branch, "commit": push.commit},
                lambda stub, at: stub.PushCommit(api.PushCommitRequest(workspace=at, job=job, commit=push.commit)),
            )

        draft = rules.should_be_draft(job)
        is_ours_to_set = insists_on_draft or draft != job.publication.was_made_draft
        change = {"draft": draft} if not pull.number or (is_ours_to_set and draft != pull.is_draft) else {}
        if change or text.digest != pull.digest:
            await perform(
                rules.UPDATE if pull.number else rules.OPEN,
                {"branch": job.place.branch, "target": seen.target, "digest": text.digest, **change},
                lambda stub, at: stub.WritePull(
                    api.WritePullRequest(
                        workspace=at,
                        job=job,
                        number=pull.number,
                        target=seen.target,
                        text=text,
                        draft=change.get("draft"),
                    )
                ),
            )

        is_last_push = [each.commit for each in job.publication.pushes[-1:]] == [push.commit]
        if not (is_last_push and seen.status == status.text):
            await perform(
                rules.SET_STATUS,
                {"commit": status.commit, "text": status.text},
                lambda stub, at: stub.WriteStatus(api.WriteStatusRequest(workspace=at, job=job, status=status)),
            )
        await self._db.write(store.record_published, job_id, push, word(Grade, job.proof.grade), draft=draft)

    async def _draft(self, job: Job, seen: api.ReadPullResponse, environment: Environment) -> api.DraftPullResponse:
        request = api.DraftPullRequest(workspace=self._workspace(job, job.job_id, environment), job=job, seen=seen)
        request.summary = wording.public_summary(job)
        request.trailers.extend(trailers.evidence(job, [], is_forced=False, was_rewritten=False))
        request.earlier.extend(jobs.before(self._db.read, job))
        return await self._host.forges(lambda stub: stub.DraftPull(request))

    async def _journaled(
        self, job: Job, environment: Environment, tool: str, asked: Mapping[str, object], send: Send, push: Push | None
    ) -> None:
        effect = await self._db.write(store.dispatch, job.job_id, tool, asked, push)
        workspace = self._workspace(job, effect.attempt_id, environment)
        crash_point(f"before_forge_{tool}")
        try:
            answer = await self._host.forges(lambda stub: send(stub, workspace), only_once=True)
        except BaseException as error:
            if isinstance(error, SupervisorError) and is_refusal(error):
                await self._db.write_when_possible(store.record_receipt, job.job_id, effect, str(error), None)
            else:
                # The forge is evidence only once no process of ours can still be talking to it.
                await self._host.end_attempt(effect.attempt_id)
                await self._db.write_when_possible(store.record_no_receipt, effect)
            raise
        crash_point(f"after_forge_{tool}")
        pull = answer.pull if isinstance(answer, api.WritePullResponse) else None
        await self._db.write_when_possible(store.record_receipt, job.job_id, effect, "", pull)

    async def _note_failure(self, job_id: str, error: SupervisorError, environment: Environment) -> None:
        is_delay = isinstance(error, PASSING_FAULTS)
        await self._note_problem(job_id, one_line(str(error), 600), is_owed=True, is_delay=is_delay)
        if is_delay and job_id not in self._retrying:
            self._retrying[job_id] = self._tasks.start(self._keep_trying(job_id, environment))

    async def _note_problem(self, job_id: str, problem: str, *, is_owed: bool, is_delay: bool = False) -> None:
        await self._db.write_when_possible(store.record_problem, job_id, problem, is_delay=is_delay, is_owed=is_owed)

    async def _keep_trying(self, job_id: str, environment: Environment) -> None:
        """The login is kept in memory meanwhile, as a running job's is."""
        wait_s, until_ms = _FIRST_RETRY_S, now_ms() + limits.FORGE_RETRY_HOURS * 3_600_000
        try:
            with self._activity.holding("publish"):
                while self._is_delayed(job_id) and now_ms() < until_ms:
                    await asyncio.sleep(wait_s)
                    wait_s = min(2 * wait_s, _LONGEST_RETRY_S)
                    await self._try_again(job_id, environment)
                if self._is_delayed(job_id):
                    await self._note_problem(job_id, self._job(job_id).publication.problem, is_owed=True)
        finally:
            del self._retrying[job_id]

    async def _try_again(self, job_id: str, environment: Environment) -> None:
        async with self.turns[job_id]:
            job = self._job(job_id)
            if job.status in rules.FINISHED and self._is_delayed(job_id):
                with suppress(SupervisorError), self._landing.holding(job):
                    await self.unasked(job_id, environment)

    def _is_delayed(self, job_id: str) -> bool:
        job = jobs.by_id(self._db.read, job_id)
        has_gone_elsewhere = job.is_cleaned or (job.settled and job.status not in rules.FINISHED)
        return job.publication.is_delayed and not has_gone_elsewhere

    def _workspace(self, job: Job, tag: str, environment: Environment) -> Workspace:
        return self._host.workspace(job.place.repository, tag, environment)

    def _job(self, job_id: str) -> Job:
        return views.shown(self._db.read, jobs.by_id(self._db.read, job_id))


def _log_unexpected(error: BaseException) -> None:
    # A refusal has gone to whoever asked.
    if not isinstance(error, SupervisorError):
        log.error("publishing failed", exc_info=error)
