"""Removing the worktrees and branches of jobs that have ended."""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager

from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import requests, store
from supervisor_kernel.jobs.commands import JobWorktree, SeeThrough, own_command
from supervisor_proto.runtime.errors import Busy, GitFailed, StorageError, SupervisorError, WrongStatus
from supervisor_proto.runtime.records.job_status import (
    CANCELLED,
    ENDED,
    check_has_not_moved,
    describe_failure,
    has_work_on_its_node,
    passed,
)
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment

# Keeps a job from being merged, resumed or cleaned by anyone else.
Holding = Callable[[api.Job], AbstractContextManager[None]]


class Cleaning:
    def __init__(self, db: Database, host: Host, see_through: SeeThrough, holding: Holding) -> None:
        self._db, self._host, self._see_through, self._holding = db, host, see_through, holding

    async def clean(self, request: api.CleanJobsRequest, environment: Environment) -> api.CleanJobsResponse:
        db = self._db.read
        discarded = [store.get(db, name) for name in request.discard]
        for job in discarded:
            check_has_not_moved(job, request.commit)
            if job.status not in ENDED:
                cancel = f"agent-supervisor job cancel {store.handle_of(db, job)}"
                raise WrongStatus(f"Job {job.name} has not ended. Run `{cancel}` first.")
        needed = {each for job in store.unfinished(db) if not job.is_prepared for each in job.spec.after}
        answer = api.CleanJobsResponse()
        for listed in discarded or store.ended_with_a_place(db):
            job = store.by_id(db, listed.job_id)
            try:
                if job.job_id in needed or job.status not in ENDED:
                    raise WrongStatus("A job that has not started yet comes after it.")
                if not discarded and self._may_yet_run(job):
                    raise WrongStatus("It will be queued again if the job that it comes after is mended.")
                warning = await self._remove(job, environment, discard=bool(discarded), as_seen=bool(request.commit))
                answer.removed.append(store.handle_of(db, job))
                if warning:
                    answer.warnings.append(f"{answer.removed[-1]}: {warning}")
            except (WrongStatus, GitFailed, StorageError, Busy) as why:
                if discarded:
                    raise
                answer.kept[store.handle_of(db, job)] = str(why)
        return answer

    def _may_yet_run(self, job: api.Job) -> bool:
        if job.status != CANCELLED or not job.scheduling.cancelled_by:
            return False
        return not store.by_id(self._db.read, job.scheduling.cancelled_by).is_cleaned

    async def _remove(self, job: api.Job, environment: Environment, *, discard: bool, as_seen: bool) -> str:
        """Returns why its teardown failed, if it was discarded all the same."""
        if has_work_on_its_node(job) and not discard:
            raise WrongStatus(f"Some of its work is only on the node {job.placement.host}.")
        worktree = JobWorktree(self._db, self._host, job, environment)
        removal = git.RemovePlaceRequest(workspace=worktree.workspace, place=job.place)
        removal.discard = discard or not job.is_prepared
        removal.landed_commit = job.publication.landed_commit
        if discard and as_seen:
            removal.expected_commit = job.changes.commit
        failure = ""
        with self._holding(job):
            # A worktree that is to be kept must not be torn down.
            if job.spec.teardown and _was_set_up_here(job) and await _could_remove_a_worktree(worktree, removal):
                failure = await self._tear_down(job, worktree, discard=discard)
            if failure and not discard:
                raise WrongStatus(failure)
            await worktree.call(lambda stub: stub.RemovePlace(removal))
            await self._db.write(requests.record_cleaned, job.job_id)
        return failure

    async def _tear_down(self, job: api.Job, worktree: JobWorktree, *, discard: bool) -> str:
        """Returns why it failed, if it did."""
        try:
            text, environment = await worktree.begin(job, git.ACTOR_SET_UP, job.spec.teardown)
            command = own_command(job, "teardown", text, uuid.uuid4().hex)
            ran = await worktree.run(job, command, environment, self._see_through)
            if not discard:
                # Nothing is committed. This notes that what it left is nobody's work.
                await worktree.commit(job, "changes made by the teardown", after_own_command=True)
            run = worktree.command_run(job, ran, job.changes.tree)
        except SupervisorError as error:
            return f"Its teardown could not be run. {error}"
        if passed(run):
            return ""
        return (
            f"Its teardown {describe_failure(run)}. `agent-supervisor effect show {run.effect_id[:8]}` has its output."
        )


def _was_set_up_here(job: api.Job) -> bool:
    return job.placement.was_set_up_at_home if job.spec.HasField("cluster") else job.is_prepared


async def _could_remove_a_worktree(worktree: JobWorktree, removal: git.RemovePlaceRequest) -> bool:
    """Raises where the removal would be refused."""
    asking = git.RemovePlaceRequest(only_check=True)
    asking.MergeFrom(removal)
    return (await worktree.call(lambda stub: stub.RemovePlace(asking))).has_worktree
