"""What a person does with a job's work: read it, merge it, and clear it away."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_kernel.attempts.runner import Attempts, OwnCommand
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import grading, requests, steps, store
from supervisor_kernel.jobs.commands import JobWorktree, own_command
from supervisor_kernel.jobs.scheduler import Scheduler
from supervisor_proto.runtime.errors import Busy, GitFailed, StorageError, WrongStatus
from supervisor_proto.runtime.records.job_status import (
    CANCELLED,
    ENDED,
    MERGED,
    NEEDS_YOU,
    SUCCEEDED,
    caveats,
    changed_nothing,
    check_has_not_moved,
    passed,
    title,
)
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import some, word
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
            raise Busy(f"Job {job.name} is being merged or cleaned. Wait for that to end.")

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
        async with self._one_at_a_time[job.place.repository]:
            job = store.by_id(self._db.read, job.job_id)
            check_has_not_moved(job, request.commit)
            if job.status == MERGED:
                return api.MergeJobResponse(job=job)
            self._check_can_merge(job, force=request.force)
            worktree = JobWorktree(self._db, self._host, job, environment)
            with self._holding(job):
                if request.force:
                    # A crash or a cancel can have left work that is not committed.
                    await self._db.write(steps.record_changes, job.job_id, await worktree.commit(job, "unchecked work"))
                    job = store.by_id(self._db.read, job.job_id)
                    check_has_not_moved(job, request.commit)
                if changed_nothing(job):
                    return api.MergeJobResponse(job=job)
                return await self._merge(job, request, worktree, environment)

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
                await self._remove(job, environment, discard=bool(discarded), as_seen=bool(request.commit))
                answer.removed.append(store.handle_of(db, job))
            except (WrongStatus, GitFailed, StorageError, Busy) as why:
                if discarded:
                    raise
                answer.kept[store.handle_of(db, job)] = str(why)
        return answer

    def _may_yet_run(self, job: api.Job) -> bool:
        if job.status != CANCELLED or not job.scheduling.cancelled_by:
            return False
        return not store.by_id(self._db.read, job.scheduling.cancelled_by).is_cleaned

    async def _remove(self, job: api.Job, environment: Environment, *, discard: bool, as_seen: bool) -> None:
        worktree = JobWorktree(self._db, self._host, job, environment)
        removal = git.RemovePlaceRequest(workspace=worktree.workspace, place=job.place)
        removal.discard = discard or not job.is_prepared
        if discard and as_seen:
            removal.expected_commit = job.changes.commit
        with self._holding(job):
            await worktree.call(lambda stub: stub.RemovePlace(removal))
            await self._db.write(requests.record_cleaned, job.job_id)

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
        staging = git.StageMergeRequest(workspace=worktree.workspace, place=job.place)
        staging.message = f"Merge job {title(job)}\n\n{one_line(job.spec.prompt, 500)}\n"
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
        is_checked = bool(job.spec.check) and staged.merged_commit != staged.target_commit and not request.force
        try:
            failed = await self._check(job, request.request_id, worktree, staged) if is_checked else None
            if failed:
                return api.MergeJobResponse(job=job, failed=failed)
            await self._db.write(store.announce, job, "merging")
            crash_point("before_merge")
            landing.staged.CopyFrom(staged)
        finally:
            landed = await asyncio.shield(worktree.call(lambda stub: stub.LandMerge(landing)))
        crash_point("after_merge")

        record = api.Landing(commit=staged.merged_commit)
        if request.force:
            record.forced_from = job.status
        reason = _merged_reason(job, staged, is_checked=is_checked, is_forced=request.force)
        reason = " ".join([reason, *landed.remarks])
        # Jobs that its failure cancelled may now be queued again, and will need an environment.
        async with self._scheduler.giving(environment) as given_to:
            await self._db.write_when_possible(requests.record_merge, job.job_id, record, reason)
            given_to.append(job.job_id)
        return api.MergeJobResponse(job=store.by_id(self._db.read, job.job_id))

    async def _check(
        self, job: api.Job, request_id: str, worktree: JobWorktree, staged: git.StageMergeResponse
    ) -> api.CommandRun | None:
        """The run that failed on the merged tree, if one did."""
        # What the target has gained may need installing.
        needs_set_up = job.spec.setup and staged.merged_tree != job.changes.tree
        commands = {"setup": job.spec.setup, "check": job.spec.check} if needs_set_up else {"check": job.spec.check}
        for tool, given in commands.items():
            text, environment = await worktree.begin(job, git.ACTOR_SET_UP, given, on_staged_merge=True)
            # Its id is the tree's too, so that a retry finds a check of this very merge and of no other.
            command = own_command(job, tool, text, f"{request_id[:32]}-{tool}-{staged.merged_tree[:12]}")
            ran = await worktree.run(job, command, environment, self._see_through)
            run = worktree.command_run(job, ran, staged.merged_tree)
            if not passed(run):
                return run
        return None

    async def _see_through(self, command: OwnCommand, environment: Environment) -> Attempt:
        attempt, _ = await self._attempts.effect_of(self._attempts.start_own_command(command, environment))
        return attempt

    @contextmanager
    def _holding(self, job: api.Job) -> Iterator[None]:
        self.check_free(job)
        self._in_hand.add(job.job_id)
        try:
            yield
        finally:
            self._in_hand.remove(job.job_id)


def _merged_reason(job: api.Job, staged: git.StageMergeResponse, *, is_checked: bool, is_forced: bool) -> str:
    target, commit = job.place.target, staged.merged_commit[:8]
    sentences = [f"It was merged into {target}, as {commit}."]
    if staged.merged_commit == staged.target_commit:
        sentences = [f"Its work is in {target} already, at {commit}."]
    if is_checked:
        sentences.append("The check passed on the merged tree.")
    if is_forced:
        sentences.append(f"It was {word(api.JobStatus, job.status)}, and a person forced the merge, with no check.")
    return " ".join([*sentences, *caveats(job)])
