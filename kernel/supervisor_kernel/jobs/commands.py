"""Starting and reading a job's steps in its worktree."""

import uuid
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from supervisor_kernel.attempts.runner import OwnCommand
from supervisor_kernel.attempts.workspaces import workspace_of
from supervisor_kernel.db.database import Database
from supervisor_kernel.effects import store as effects
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import refusals
from supervisor_kernel.proof import store as reports
from supervisor_kernel.proof.kills import shows_a_kill
from supervisor_kernel.proof.results import summarize
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import StorageError, WrongStatus
from supervisor_proto.runtime.records.job_status import title
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line, without_colour
from supervisor_proto.v1 import worktrees_pb2 as api
from supervisor_proto.v1.common_pb2 import FAILURE_KIND_DISK_FULL, Environment
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job
from supervisor_proto.v1.proof_pb2 import ReadReportsRequest, StampReportsRequest, TestReport
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Effect
from supervisor_proto.v1.sandbox_pb2 import BLOCK_KIND_HOST
from supervisor_proto.v1.tool_host_pb2 import Workspace

# Starts a command, and returns its attempt once that has ended.
SeeThrough = Callable[[OwnCommand, Environment], Awaitable[Attempt]]


class Ran(NamedTuple):
    attempt: Attempt
    effect: Effect
    # Of a check that has --junit.
    report: TestReport | None


class JobWorktree:
    """A job's calls to the tool host, in one person's environment. Each takes the job as it now stands."""

    def __init__(self, db: Database, host: Host, job: Job, given: Environment) -> None:
        self._db, self.host = db, host
        self.call = host.worktrees
        self.environment = self.at_home = Environment()
        self.environment.CopyFrom(given)
        self.environment.variables["AGENT_SUPERVISOR_JOB"] = job.name.encode()
        self.environment.variables["AGENT_SUPERVISOR_JOB_INDEX"] = b"%d" % job.index
        session = sessions.get_session(db.read, job.session)
        self.secrets = Secrets(self.environment, session.worker.api_key_env, *session.key_variables)
        self.workspace: Workspace = workspace_of(db.read, host, session, job.job_id, self.secrets, root=job.place.root)

    def seen(self, job: Job) -> Job:
        """The job with this host's paths."""
        return job

    async def begin(
        self, job: Job, actor: api.Actor.ValueType, command: str, *, on_staged_merge: bool = False
    ) -> tuple[str, Environment]:
        """Say who is about to work. Returns `command` and the environment, as they are to be in the worktree."""
        request = api.BeginStepRequest(workspace=self.workspace, place=job.place, actor=actor, command=command)
        request.on_staged_merge = on_staged_merge
        begun = await self.call(lambda stub: stub.BeginStep(request))
        return begun.command, self.environment_for(begun)

    async def workspace_for_a_person(self, job: Job) -> Workspace:
        """As the agent has it. What the person changes counts as the agent's work does."""
        _, environment = await self.begin(job, api.ACTOR_UNSPECIFIED, "")
        session = sessions.get_session(self._db.read, job.session)
        secrets = Secrets(environment, session.worker.api_key_env, *session.key_variables)
        return workspace_of(self._db.read, self.host, session, uuid.uuid4().hex, secrets)

    def environment_for(self, begun: api.BeginStepResponse) -> Environment:
        environment = Environment()
        environment.CopyFrom(self.environment)
        environment.variables.update(begun.variables)
        for name in begun.unset:
            environment.variables.pop(name, None)
        return environment

    async def run(self, job: Job, command: OwnCommand, environment: Environment, see_through: SeeThrough) -> Ran:
        """Run the set-up or the check, and keep the report that a check writes."""
        place, junit = command.place or job.place, job.spec.proof.junit if command.tool == "check" else []
        reading = ReadReportsRequest(place=place, junit=junit)
        if junit:
            stamping = StampReportsRequest(place=place, junit=junit)
            reading.stamps_before.extend((await self.host.proofs(lambda stub: stub.StampReports(stamping))).stamps)
        attempt = await see_through(command, environment)
        if attempt.blocks:
            await self._db.write_when_possible(refusals.record, job.job_id, attempt)
        effect = next(effects.of_attempt(self._db.read, attempt.attempt_id))
        # A merge that is retried finds its check on record, and does not run it again.
        report = reports.find_report(self._db.read, effect.effect_id)
        if junit and report is None:
            report = (await self.host.proofs(lambda stub: stub.ReadReports(reading))).report
            report = self.secrets.redact_message(report)
            await self._db.write_when_possible(reports.save_report, effect.effect_id, report)
        return Ran(attempt, effect, report)

    def command_run(self, job: Job, ran: Ran, tree: str, *, is_base: bool = False) -> CommandRun:
        """Raises if the command did not run to its end."""
        attempt, effect, report = ran
        if attempt.failure == FAILURE_KIND_DISK_FULL:
            raise StorageError(attempt.error)
        if attempt.status != ATTEMPT_STATUS_COMPLETED:
            raise WrongStatus(f"Its {effect.tool} did not finish. {attempt.error}")
        output = without_colour(effect.result)
        run = CommandRun(effect_id=effect.effect_id, output=output[-limits.CHECK_OUTPUT_CHARS :], tree=tree)
        run.was_killed = shows_a_kill(effect.exit_code, output)
        run.was_blocked = any(block.kind == BLOCK_KIND_HOST for block in attempt.blocks)
        if effect.HasField("exit_code"):
            run.exit_code = effect.exit_code
        if report is not None and not report.problem:
            base = report if is_base else reports.find_report(self._db.read, job.base_trial.effect_id)
            known = {each.name for each in base.failed} if base and job.spec.proof.known_failures else set()
            run.tests.CopyFrom(summarize(report, known))
        return run

    async def commit(self, job: Job, subject: str, *, after_own_command: bool = False) -> api.CommitWorkResponse:
        request = api.CommitWorkRequest(workspace=self.workspace, place=job.place, protect=job.spec.protect)
        request.message = f"{title(job)}: {subject}\n\n{one_line(job.spec.prompt, 500)}\n"
        request.after_own_command, request.taken_commit = after_own_command, job.publication.taken_commit
        return self.secrets.redact_message(await self.call(lambda stub: stub.CommitWork(request)))


def own_command(job: Job, tool: str, command: str, attempt_id: str) -> OwnCommand:
    timeout_ms = job.spec.check_timeout_ms or limits.JOB_CHECK_MS
    # A job that comes after another starts from an agent's work, and an earlier agent may have worked in place.
    has_agents_work = job.attempts or job.shifts or job.spec.after or job.spec.in_place
    return OwnCommand(attempt_id, job.session, tool, command, timeout_ms, runs_users_code=not has_agents_work)
