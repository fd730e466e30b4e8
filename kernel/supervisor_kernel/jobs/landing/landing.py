"""What a person does with a job's work: read it, merge it, and clear it away."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_kernel.attempts.runner import Attempts, OwnCommand
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import grading, requests, steps, store
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_kernel.jobs.landing.cleaning import Cleaning
from supervisor_kernel.jobs.landing.rehearsal import Rehearsal, StepFailed
from supervisor_kernel.jobs.messages.trailers import check_message
from supervisor_kernel.jobs.nodes.records import record_set_up_at_home
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_proto.runtime.errors import Busy, WrongStatus
from supervisor_proto.runtime.records.job_status import (
    ENDED,
    MERGED,
    NEEDS_YOU,
    SUCCEEDED,
    caveats,
    changed_nothing,
    check_has_not_moved,
    title,
)
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import listed, some, spoken, word
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.proof_pb2 import GRADE_PROVEN
from supervisor_proto.v1.records_pb2 import Attempt


class Landing:
    def __init__(self, db: Database, host: Host, attempts: Attempts, scheduler: Scheduler) -> None:
        self._db, self._host, self._attempts, self._scheduler = db, host, attempts, scheduler
        # Each merge is checked against the target as the one before it left it.
        self._one_at_a_time: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_hand: set[str] = set()

    def check_free(self, job: api.Job) -> None:
        if job.job_id in self._in_hand:
            raise Busy(f"Job {job.name} is being merged, pushed or cleaned. Wait for that to end.")

    def in_hand(self) -> set[str]:
        return set(self._in_hand)

    async def diff(self, job: api.Job, environment: Environment) -> bytes:
        if not job.place.repository:
            raise WrongStatus(f"Job {job.name} works outside Git, so it has no diff.")
        if not job.is_prepared:
            return b""
        worktree = JobWorktree(self._db, self._host, job, environment)
        request = git.DiffWorkRequest(workspace=worktree.workspace, place=job.place, tree=job.changes.tree)
        # The user's own checkout moves on once a job has ended in it.
        request.as_recorded = not job.place.branch and job.status in ENDED
        return (await worktree.call(lambda stub: stub.DiffWork(request))).patch

    async def merge(self, request: api.MergeJobRequest, environment: Environment) -> api.MergeJobResponse:
        job = store.get(self._db.read, request.job)
        if request.message:
            check_message(request.message)
        async with self._one_at_a_time[job.place.repository]:
            job = store.by_id(self._db.read, job.job_id)
            check_has_not_moved(job, request.commit)
            if job.status == MERGED:
                return api.MergeJobResponse(job=job)
            self._check_can_merge(job, force=request.force)
            worktree = JobWorktree(self._db, self._host, job, environment)
            with self.holding(job):
                if request.force:
                    # A crash or a cancel can have left work that is not committed.
                    await self._db.write(steps.record_changes, job.job_id, await worktree.commit(job, "unchecked work"))
                    job = store.by_id(self._db.read, job.job_id)
                    check_has_not_moved(job, request.commit)
                if changed_nothing(job):
                    return api.MergeJobResponse(job=job)
                return await self._merge(job, request, worktree, environment)

    async def clean(self, request: api.CleanJobsRequest, environment: Environment) -> api.CleanJobsResponse:
        return await Cleaning(self._db, self._host, self._see_through, self.holding).clean(request, environment)

    def _check_can_merge(self, job: api.Job, *, force: bool) -> None:
        if not job.place.branch or job.is_cleaned:
            why = "was cleaned" if job.is_cleaned else "worked in place"
            raise WrongStatus(f"Job {job.name} {why}, so it has no branch.")
        status, handle = word(api.JobStatus, job.status), store.handle_of(self._db.read, job)
        if requests.is_at_work(job) or job.status not in (*ENDED, NEEDS_YOU):
            raise WrongStatus(f"Job {job.name} is {status}, so it is not merged. Wait for it, or cancel it.")
        if job.retired_by and not force:
            raise WrongStatus(f"Job {job.name} is not merged. {job.reason} Add --force to land it as well.")
        if not job.is_prepared:
            raise WrongStatus(f"Job {job.name} never started, so it has nothing to merge.")
        earlier = [store.by_id(self._db.read, each) for each in job.spec.after]
        undone = next((each for each in earlier if each.status not in SUCCEEDED and not each.is_cleaned), None)
        if undone and not force:
            raise WrongStatus(
                f"Job {job.name} holds the work of {undone.name}, which is {word(api.JobStatus, undone.status)}.\n"
                f"Mend that first, or land both with `agent-supervisor job merge {handle} --force`."
            )
        if job.status not in SUCCEEDED and not force:
            raise WrongStatus(
                f"Job {job.name} is {status}, so it is not merged. Its work is on the branch {job.place.branch}.\n"
                f"`agent-supervisor job merge {handle} --force` lands it all the same."
            )

    async def _merge(
        self, job: api.Job, request: api.MergeJobRequest, worktree: JobWorktree, environment: Environment
    ) -> api.MergeJobResponse:
        rehearsal = Rehearsal(
            job, request, store.before(self._db.read, job, only_unmerged=True), worktree, self._see_through
        )
        staging = git.StageMergeRequest(workspace=worktree.workspace, place=job.place)
        staging.squash = request.squash if request.HasField("squash") else job.spec.squash
        staging.with_hooks = request.hooks if request.HasField("hooks") else job.spec.hooks
        staging.always_commit = staging.squash or staging.with_hooks or bool(request.message)
        plain_message = f"Merge job {title(job)}\n\n{one_line(job.spec.prompt, 500)}\n"
        staging.message = rehearsal.message() if staging.always_commit else plain_message
        if request.commit or (grading.grade_of(job) == GRADE_PROVEN and not request.force):
            staging.expected_commit = job.changes.commit
        landing = git.LandMergeRequest(workspace=worktree.workspace, place=job.place)
        staged = await worktree.call(lambda stub: stub.StageMerge(staging))
        if staged.conflicts:
            rebase = f"agent-supervisor job rebase {store.handle_of(self._db.read, job)}"
            raise WrongStatus(
                f"It conflicts with {job.place.target} in {some(staged.conflicts)}, and nothing was merged.\n"
                f"`{rebase}` hands the conflict to the agent.",
                field="target",
            )
        try:
            if job.spec.HasField("cluster") and (not request.force or staged.hooks):
                await self._db.write(record_set_up_at_home, job.job_id)
            await rehearsal.run(staged)
            await self._db.write(store.announce, job, "merging")
            crash_point("before_merge")
            landing.staged.CopyFrom(rehearsal.staged)
        except StepFailed as failure:
            return api.MergeJobResponse(job=job, failed=failure.run, failed_hook=failure.hook)
        finally:
            landed = await asyncio.shield(worktree.call(lambda stub: stub.LandMerge(landing)))
        crash_point("after_merge")

        record = api.Landing(commit=landing.staged.merged_commit)
        if request.force:
            record.forced_from = job.status
        reason = " ".join([_merged_reason(job, staging, rehearsal, is_forced=request.force), *landed.remarks])
        # Jobs that its failure cancelled may now be queued again, and will need an environment.
        async with self._scheduler.giving(environment) as given_to:
            await self._db.write_when_possible(requests.record_merge, job.job_id, record, reason)
            given_to.append(job.job_id)
        return api.MergeJobResponse(job=store.by_id(self._db.read, job.job_id))

    async def _see_through(self, command: OwnCommand, environment: Environment) -> Attempt:
        attempt, _ = await self._attempts.effect_of(self._attempts.start_own_command(command, environment))
        return attempt

    @contextmanager
    def holding(self, job: api.Job) -> Iterator[None]:
        self.check_free(job)
        self._in_hand.add(job.job_id)
        try:
            yield
        finally:
            self._in_hand.remove(job.job_id)


def _merged_reason(job: api.Job, staging: git.StageMergeRequest, rehearsal: Rehearsal, *, is_forced: bool) -> str:
    staged = rehearsal.staged
    target, commit = job.place.target, staged.merged_commit[:8]
    sentences = [f"It was {'squashed and ' if staging.squash else ''}merged into {target}, as {commit}."]
    if staged.merged_commit == staged.target_commit:
        sentences = [f"Its work is in {target} already, at {commit}."]
    elif staged.hooks:
        sentences.append(f"The {listed(staged.hooks)} {'hooks' if staged.hooks[1:] else 'hook'} passed.")
    elif staging.with_hooks:
        sentences.append("The repository has no commit hook to run.")
    if rehearsal.rewritten:
        sentences.append(f"A hook rewrote {some(rehearsal.rewritten)}.")
    if rehearsal.is_checked:
        sentences.append("The check passed on the merged tree.")
    if is_forced:
        sentences.append(
            f"It was {spoken(word(api.JobStatus, job.status))}, and a person forced the merge, with no check."
        )
    return " ".join([*sentences, *caveats(job)])
