"""What is run on a staged merge before it lands: the set-up, the commit hooks, and last of all the check.

The check comes last because a hook may rewrite files, and what lands must be what was checked.
"""

import uuid

from supervisor_kernel.jobs.commands import JobWorktree, SeeThrough, own_command
from supervisor_kernel.jobs.messages import trailers
from supervisor_kernel.jobs.messages.summaries import proposed_message
from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, MergeJobRequest


class StepFailed(Exception):
    def __init__(self, run: CommandRun, hook: str = "") -> None:
        self.run, self.hook = run, hook


class Rehearsal:
    def __init__(
        self, job: Job, request: MergeJobRequest, held: list[Job], worktree: JobWorktree, see_through: SeeThrough
    ) -> None:
        """`held` are the jobs that it comes after, and whose work lands with it."""
        self._job, self._request, self._held = job, request, held
        self._worktree, self._see_through = worktree, see_through
        self._text = request.message or proposed_message(job)
        self.staged = git.StageMergeResponse()
        self.rewritten: list[str] = []
        self.is_checked = False

    def message(self) -> str:
        evidence = trailers.evidence(
            self._job, self._held, is_forced=self._request.force, was_rewritten=bool(self.rewritten)
        )
        return self._worktree.secrets.redact(trailers.with_trailers(self._text, evidence))

    async def run(self, staged: git.StageMergeResponse) -> None:
        """Afterwards `staged` is what may land. Raises StepFailed if nothing may."""
        job, self.staged = self._job, staged
        if staged.merged_commit == staged.target_commit:
            return
        self.is_checked = bool(job.spec.check) and not self._request.force
        # What the target has gained may need installing. A job that ran on a cluster has installed nothing here.
        lacks_set_up = staged.merged_tree != job.changes.tree or job.spec.HasField("cluster")
        if (self.is_checked or staged.hooks) and lacks_set_up:
            await self._run_own("setup", job.spec.setup)
        if staged.hooks:
            await self._run_hooks()
        if self.is_checked and self.rewritten:
            # A set-up may build the code.
            await self._run_own("setup", job.spec.setup)
        if self.is_checked:
            await self._run_own("check", job.spec.check)

    async def _run_own(self, tool: str, given: str) -> None:
        if not given:
            return
        job, worktree, tree = self._job, self._worktree, self.staged.merged_tree
        text, environment = await worktree.begin(job, git.ACTOR_SET_UP, given, on_staged_merge=True)
        # Its id is the tree's too, so that a retry finds a check of this very merge and of no other.
        command = own_command(job, tool, text, f"{self._request.request_id[:32]}-{tool}-{tree[:12]}")
        run = worktree.command_run(job, await worktree.run(job, command, environment, self._see_through), tree)
        if not passed(run):
            raise StepFailed(run)

    async def _run_hooks(self) -> None:
        for hook in self.staged.hooks:
            run, has_rewritten = await self._run_hook(hook)
            # A formatter under pre-commit fails to say that it changed something. A person would commit again.
            if has_rewritten and not passed(run):
                run, _ = await self._run_hook(hook)
            if not passed(run):
                raise StepFailed(run, hook)
        amending = git.AmendMergeRequest(workspace=self._worktree.workspace, place=self._job.place)
        amending.message = self.message()
        amending.staged.CopyFrom(self.staged)
        self.staged = (await self._worktree.call(lambda stub: stub.AmendMerge(amending))).staged

    async def _run_hook(self, hook: str) -> tuple[CommandRun, bool]:
        """Also returns whether it rewrote a file."""
        job, worktree = self._job, self._worktree
        beginning = git.BeginHookRequest(workspace=worktree.workspace, place=job.place, hook=hook)
        beginning.message = self.message()
        begun = (await worktree.call(lambda stub: stub.BeginHook(beginning))).step
        # A retry runs it again, since what it rewrote went with the merge that was staged.
        command = own_command(job, "hook", begun.command, uuid.uuid4().hex)
        ran = await worktree.run(job, command, worktree.environment_for(begun), self._see_through)
        run = worktree.command_run(job, ran, self.staged.merged_tree)

        ending = git.EndHookRequest(workspace=worktree.workspace, place=job.place, protect=job.spec.protect)
        ended = await worktree.call(lambda stub: stub.EndHook(ending))
        self.rewritten = sorted({*self.rewritten, *ended.rewritten})
        if hook == "commit-msg" and passed(run):
            try:
                trailers.check_message(ended.message)
            except InvalidArgument as error:
                raise WrongStatus(f"The commit-msg hook spoiled the message, and nothing was merged. {error}") from None
            self._text = ended.message
        return run, bool(ended.rewritten)
