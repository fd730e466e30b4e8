"""A job's steps on a node: the usual ones, between an arrival and a departure."""

import logging
import uuid

from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import steps, store
from supervisor_kernel.jobs.commands import JobWorktree, own_command
from supervisor_kernel.jobs.nodes import records
from supervisor_kernel.jobs.nodes.seating import Seat, Seating
from supervisor_kernel.jobs.nodes.visit import Visit
from supervisor_kernel.jobs.rules import Decision, Step
from supervisor_kernel.jobs.runner import Publish, Runner
from supervisor_kernel.stops.judging import Judging
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.job_status import ENDED, RUNNING, has_work_on_its_node
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.cluster_pb2 import UnsentMerge
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job

log = logging.getLogger(__name__)

_DONE_AT_HOME = {Step.PREPARE, Step.COLLECT, Step.PUBLISH}


def runner_for(
    db: Database,
    home: Host,
    attempts: Attempts,
    judging: Judging,
    publish: Publish,
    seating: Seating,
    job_id: str,
    given: Environment,
) -> Runner:
    job, seat = store.by_id(db.read, job_id), seating.take(job_id)
    if not seat:
        return Runner(db, attempts, judging, publish, job_id, JobWorktree(db, home, job, given))
    return NodeRunner(db, attempts, judging, publish, job_id, Visit(db, home, seat.host, job, given), seat, seating)


class NodeRunner(Runner):
    def __init__(
        self,
        db: Database,
        attempts: Attempts,
        judging: Judging,
        publish: Publish,
        job_id: str,
        visit: Visit,
        seat: Seat,
        seating: Seating,
    ) -> None:
        super().__init__(db, attempts, judging, publish, job_id, visit)
        self._visit, self._seat, self._seating = visit, seat, seating
        self._has_arrived = False
        # Edits by hand are made at home, and are taken up on arrival.
        self._may_have_edits = False

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._seat.release()
        if self._job().status in ENDED:
            self._seating.tidy_after([self._job()], self._visit.at_home)

    async def _try(self, step: Step, job: Job) -> None:
        await super()._try(step, job)
        if self._visit.node.loss and not job.placement.HasField("loss"):
            await self._visit.node.fenced()
            self._has_arrived = False
            await self._db.write_when_possible(records.record_loss, self._job_id, self._visit.node.loss)

    def _is_announced(self, step: Step, job: Job) -> bool:
        return super()._is_announced(step, job) and not self._must_arrive_for(step)

    def _must_arrive_for(self, step: Step) -> bool:
        return not self._has_arrived and step not in _DONE_AT_HOME

    async def _do(self, step: Step, job: Job) -> None:
        record = self._db.write_when_possible
        if step is Step.PREPARE:
            await record(steps.record_prepared, self._job_id, await self._prepare(self._visit.home, job))
        elif self._must_arrive_for(step):
            await self._arrive(job)
        elif step in (Step.REBASE, Step.TAKE_COMMITS):
            commit = job.wishes.take_commit if step is Step.TAKE_COMMITS else ""
            await record(records.record_unsent_work, self._job_id)
            await record(_record_merge, self._job_id, await self._bring_in(self._visit.seen(job), commit), commit)
        else:
            if step is Step.ATTEMPT:
                await record(records.record_unsent_work, self._job_id)
            await super()._do(step, job)

    async def _arrive(self, job: Job) -> None:
        """The step is then chosen again."""
        await self._db.write(steps.note_step, self._job_id, f"Sending it to the node {self._visit.node.node.name}.")
        arrival = await self._visit.arrive(job)
        crash_point("before_arrival_is_recorded")
        await self._db.write_when_possible(records.record_arrival, self._job_id, arrival)
        self._has_arrived = True
        # A step that was cut short may have left changes in the old worktree. A new one has no note of the work that
        # it was made with, which would be put down to the set-up and taken out of the next commit.
        self._may_have_edits = not arrival.made_from or arrival.made_from.changes.commit != arrival.made_from.base

    async def _before_deciding(self, job: Job, decision: Decision) -> None:
        if not self._has_arrived:
            return
        await super()._before_deciding(job, decision)
        if decision.move.status == RUNNING:
            return
        self._has_arrived = False
        try:
            await self._leave(has_ended=decision.move.status in ENDED)
        except SupervisorError as error:
            log.warning("job %s has left its worktree on its node: %s", self._job_id, error.reason)
        await self._db.write_when_possible(records.record_departure, self._job_id)

    async def _leave(self, *, has_ended: bool) -> None:
        """A job that will go on keeps its worktree there, with its set-up and the agent's own session."""
        if self._job().placement.has_unsent_strays:
            await self._visit.bring_strays_home(self._job())
        job = self._job()
        if not has_ended or has_work_on_its_node(job):
            return
        await self._db.write_when_possible(records.record_worktree_given_up, self._job_id)
        if job.spec.teardown:
            await self._tear_down(self._visit.seen(job))
        async with self._visit.node.mirror_locks[self._visit.seen(job).place.repository]:
            await self._visit.remove(job)

    async def _tear_down(self, job: Job) -> None:
        """It runs to its end even for a job that is cancelled or overdue. If it fails, that is in the job's log."""
        text, environment = await self._visit.begin(job, git.ACTOR_SET_UP, job.spec.teardown)
        command = own_command(job, "teardown", text, uuid.uuid4().hex)
        await self._attempts.start_own_command(command, environment)
        await self._attempts.ended(command.attempt_id)


def _record_merge(tx: Tx, job_id: str, brought: git.BringInTargetResponse, taken_commit: str) -> None:
    """Measured from the new base, the branch at home would seem to undo all that has been brought in."""
    before = store.by_id(tx, job_id)
    steps.record_rebase(tx, job_id, brought, taken_commit)
    with store.changing(tx, job_id) as job:
        job.place.base, job.publication.taken_commit = before.place.base, before.publication.taken_commit
        job.placement.unsent_merge.MergeFrom(UnsentMerge(base=brought.base, taken_commit=taken_commit))
