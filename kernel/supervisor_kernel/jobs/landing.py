"""What a person does with a job's work: read it, merge it, and clear it away."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_kernel.jobs import ledger, store, wording
from supervisor_kernel.jobs.commands import command_run, environment_of, own_command, workspace_of
from supervisor_kernel.parts import Parts
from supervisor_proto.runtime.crash_points import crash_point
from supervisor_proto.runtime.errors import Busy, WrongStatus
from supervisor_proto.runtime.job_status import ENDED, MERGED, SUCCEEDED, passed, title
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment


class Landing:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._db, self._git = parts, parts.db, parts.callouts.worktrees
        # Each merge is checked against the target as the one before it left it.
        self._one_at_a_time: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_hand: set[str] = set()

    def check_free(self, job: api.Job) -> None:
        if job.job_id in self._in_hand:
            raise Busy(f"Job {job.name} is being merged or cleaned. Wait for that to end.")

    async def diff(self, job: api.Job, environment: Environment) -> bytes:
        if not job.place.repository:
            raise WrongStatus(f"Job {job.name} works outside Git, so it has no diff.")
        if not job.is_prepared:
            return b""
        request = git.DiffWorkRequest(workspace=workspace_of(self._parts, job, environment), place=job.place)
        request.tree = job.changes.tree
        # The user's own checkout moves on once a job has ended in it.
        request.as_recorded = not job.place.branch and job.status in ENDED
        return (await self._git(lambda stub: stub.DiffWork(request))).patch

    async def merge(self, request: api.MergeJobRequest, environment: Environment) -> api.MergeJobResponse:
        job = store.get(self._db.read, request.job)
        async with self._one_at_a_time[job.place.repository]:
            job = store.by_id(self._db.read, job.job_id)
            if job.status == MERGED:
                return api.MergeJobResponse(job=job)
            if not job.place.branch or job.is_cleaned:
                raise WrongStatus(
                    f"Job {job.name} {'was cleaned' if job.is_cleaned else 'worked in place'}, so it has no branch."
                )
            if job.status not in SUCCEEDED:
                status = word(api.JobStatus, job.status)
                raise WrongStatus(
                    f"Job {job.name} is {status}, so it is not merged. Its work is on the branch {job.place.branch}."
                )
            with self._holding(job):
                return await self._merge(job, request.request_id, environment_of(job, environment))

    async def clean(self, request: api.CleanJobsRequest, environment: Environment) -> api.CleanJobsResponse:
        discarded = [store.get(self._db.read, name) for name in request.discard]
        if going := next((job for job in discarded if job.status not in ENDED), None):
            raise WrongStatus(f"Job {going.name} has not ended. Run `agent-supervisor job cancel {going.name}` first.")
        needed = {each for job in store.unfinished(self._db.read) if not job.is_prepared for each in job.spec.after}
        answer = api.CleanJobsResponse()
        for listed in discarded or store.ended_with_a_place(self._db.read):
            job = store.by_id(self._db.read, listed.job_id)
            removal = git.RemovePlaceRequest(workspace=workspace_of(self._parts, job, environment), place=job.place)
            removal.discard = bool(discarded) or not job.is_prepared
            try:
                if job.job_id in needed or job.status not in ENDED:
                    raise WrongStatus("A job that has not started yet comes after it.")
                with self._holding(job):
                    await self._remove(removal)
                    await self._db.write(ledger.note, job.job_id, api.Job(is_cleaned=True))
                answer.removed.append(job.name)
            except (WrongStatus, Busy) as why:
                if discarded:
                    raise
                answer.kept[job.name] = str(why)
        return answer

    async def _remove(self, request: git.RemovePlaceRequest) -> None:
        await self._git(lambda stub: stub.RemovePlace(request))

    async def _merge(self, job: api.Job, request_id: str, environment: Environment) -> api.MergeJobResponse:
        workspace = workspace_of(self._parts, job, environment)
        staging = git.StageMergeRequest(workspace=workspace, place=job.place)
        staging.message = f"Merge job {title(job)}\n\n{one_line(job.spec.prompt, 500)}"
        staged = await self._git(lambda stub: stub.StageMerge(staging))
        landing = git.LandMergeRequest(workspace=workspace, place=job.place)
        is_new = staged.merged_commit != staged.target_commit
        # What the target has gained may need installing.
        tools = ["setup"] if job.spec.setup and staged.merged_tree != job.changes.tree else []
        tools += ["check"] if job.spec.check else []
        try:
            for tool in tools if is_new else []:
                # Its id is the tree's too, so that a retry finds a check of this very merge and of no other.
                command = own_command(job, tool, f"{request_id[:32]}-{tool}-{staged.merged_tree[:12]}")
                attempts = self._parts.attempts
                run = command_run(
                    *await attempts.effect_of(attempts.start_own_command(command, environment)), staged.merged_tree
                )
                if not passed(run):
                    return api.MergeJobResponse(job=job, failed=run)
            await self._db.write(store.announce, job, "merging")
            crash_point("before_merge")
            landing.staged.CopyFrom(staged)
        finally:
            await asyncio.shield(self._git(lambda stub: stub.LandMerge(landing)))
        crash_point("after_merge")
        checked = " The check passed on the merged tree." if job.spec.check and is_new else ""
        reason = f"It was merged into {job.place.target}, as {staged.merged_commit[:8]}.{checked}{wording.lacking(job)}"
        await self._db.write_when_possible(ledger.note, job.job_id, api.Job(status=MERGED, reason=reason))
        return api.MergeJobResponse(job=store.by_id(self._db.read, job.job_id))

    @contextmanager
    def _holding(self, job: api.Job) -> Iterator[None]:
        self.check_free(job)
        self._in_hand.add(job.job_id)
        try:
            yield
        finally:
            self._in_hand.remove(job.job_id)
