"""Getting a second agent's opinion of a job's work, in a fresh session that can only read."""

import uuid
from collections.abc import Awaitable, Callable

from supervisor_kernel.attempts.opening import new_session
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import steps, store, wording
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_kernel.proof import opinion
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, TOOL_KIND_READ, FailureKind, TurnOptions
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import Review
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Session
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, RunTurnRequest, SessionSettings
from supervisor_proto.v1.worktrees_pb2 import DiffWorkRequest

_WILL_PASS = (FailureKind.FAILURE_KIND_OUTAGE, FailureKind.FAILURE_KIND_RATE_LIMITED)
_TRIES = 2
# With the back-off between them, about a quarter of an hour.
_TRIES_IN_AN_OUTAGE = 25


class Reviewer:
    def __init__(
        self,
        db: Database,
        host: Host,
        attempts: Attempts,
        worktree: JobWorktree,
        wait_for: Callable[[str], Awaitable[Attempt]],
    ) -> None:
        self._db, self._host, self._attempts, self._worktree, self._wait_for = db, host, attempts, worktree, wait_for

    async def review(self, job: Job) -> None:
        """The job's trial checkout must hold its work."""
        session = await self._session_for(job)
        request = RunTurnRequest(attempt_id=uuid.uuid4().hex, session=session.name, prompt=await self._question(job))
        request.options.CopyFrom(TurnOptions(unattended=True, waits_out_outages=True))
        request.options.idle_timeout_ms = job.spec.options.idle_timeout_ms
        request.environment.CopyFrom(self._worktree.environment)
        await self._db.write(_begin, job.job_id, session, request.attempt_id)
        await self._attempts.start_turn(request, by_owner=True)
        await self._db.write_when_possible(_record, job.job_id, await self._wait_for(request.attempt_id))

    async def _session_for(self, job: Job) -> Session:
        settings = SessionSettings(
            engine=job.reviewer.engine, worker=job.reviewer.worker, authority=AUTHORITY_READ_ONLY
        )
        settings.root = self._host.trial_place_for(job.place, job.job_id).root
        opening = OpenSessionRequest(name=f"{job.session}.review-{uuid.uuid4().hex[:8]}", settings=settings)
        session, _ = await new_session(self._host, opening, self._worktree.environment)
        # As a child, it counts in the job's budget. A child has no children of its own.
        session.parent, session.ephemeral, session.is_reviewer = job.session, True, True
        readers = [tool for tool in session.manifest.tools if tool.kind == TOOL_KIND_READ]
        del session.manifest.tools[:]
        session.manifest.tools.extend(readers)
        session.key_variables.extend(sessions.get_session(self._db.read, job.session).key_variables)
        if job.reviewer.HasField("prices"):
            session.allowance.prices.CopyFrom(job.reviewer.prices)
        return session

    async def _question(self, job: Job) -> str:
        request = DiffWorkRequest(workspace=self._worktree.workspace, place=job.place, tree=job.changes.tree)
        request.as_recorded, request.max_bytes = True, limits.REVIEW_DIFF_BYTES
        patch = (await self._worktree.call(lambda stub: stub.DiffWork(request))).patch
        is_cut = len(patch) == limits.REVIEW_DIFF_BYTES
        return opinion.question(job.spec.prompt, job.proof, patch.decode(errors="replace"), is_cut=is_cut)


def _begin(tx: Tx, job_id: str, session: Session, attempt_id: str) -> None:
    sessions.create_session(tx, session)
    with store.changing(tx, job_id) as job:
        begun = Review(reviewer=wording.name_of(job.reviewer), session=session.name, attempt_id=attempt_id)
        job.proof.review.MergeFrom(begun)
        job.proof.review.tries += 1


def _record(tx: Tx, job_id: str, attempt: Attempt) -> None:
    with store.changing(tx, job_id) as job:
        tries = job.proof.review.tries
        answer = opinion.read_answer(attempt.text) if attempt.status == ATTEMPT_STATUS_COMPLETED else None
        if answer:
            opinion.take_into_account(job.proof, answer)
        elif attempt.failure in _WILL_PASS and not attempt.nothing_at_address and tries < _TRIES_IN_AN_OUTAGE:
            steps.pause(tx, job, tries, f"Its reviewer is down, and it will go on by itself. {attempt.error}")
        elif tries >= _TRIES or attempt.stop_reason:
            why = attempt.error or "Its answer was not in the form that was asked for."
            opinion.take_into_account(job.proof, opinion.not_reviewed(why))
