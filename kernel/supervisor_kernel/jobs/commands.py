"""Starting and reading a job's steps in its worktree."""

from supervisor_kernel.attempts.runner import OwnCommand
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import StorageError, WrongStatus
from supervisor_proto.runtime.records.job_status import title
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1 import worktrees_pb2 as api
from supervisor_proto.v1.common_pb2 import FAILURE_KIND_DISK_FULL, Environment
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Effect
from supervisor_proto.v1.tool_host_pb2 import Workspace


class JobWorktree:
    """A job's calls to the tool host, in one person's environment. Each takes the job as it now stands."""

    def __init__(self, db: Database, host: Host, job: Job, given: Environment) -> None:
        self.call = host.worktrees
        self.environment = Environment()
        self.environment.CopyFrom(given)
        self.environment.variables["AGENT_SUPERVISOR_JOB"] = job.name.encode()
        self.environment.variables["AGENT_SUPERVISOR_JOB_INDEX"] = b"%d" % job.index
        session = sessions.get_session(db.read, job.session)
        self.secrets = Secrets(self.environment, session.worker.api_key_env, *session.key_variables)
        self.workspace: Workspace = host.workspace(job.place.root, job.job_id, self.secrets.scrubbed_environment())

    async def begin(
        self, job: Job, actor: api.Actor.ValueType, command: str, *, on_staged_merge: bool = False
    ) -> tuple[str, Environment]:
        """Say who is about to work. Returns `command` and the environment, as they are to be in the worktree."""
        request = api.BeginStepRequest(workspace=self.workspace, place=job.place, actor=actor, command=command)
        request.on_staged_merge = on_staged_merge
        begun = await self.call(lambda stub: stub.BeginStep(request))
        environment = Environment()
        environment.CopyFrom(self.environment)
        environment.variables.update(begun.variables)
        for name in begun.unset:
            environment.variables.pop(name, None)
        return begun.command, environment

    async def commit(self, job: Job, subject: str, *, after_own_command: bool = False) -> api.CommitWorkResponse:
        request = api.CommitWorkRequest(workspace=self.workspace, place=job.place, protect=job.spec.protect)
        request.message = f"{title(job)}: {subject}\n\n{one_line(job.spec.prompt, 500)}\n"
        request.after_own_command = after_own_command
        return self.secrets.redact_message(await self.call(lambda stub: stub.CommitWork(request)))


def own_command(job: Job, tool: str, command: str, attempt_id: str) -> OwnCommand:
    return OwnCommand(attempt_id, job.session, tool, command, job.spec.check_timeout_ms or limits.JOB_CHECK_MS)


def command_run(attempt: Attempt, effect: Effect, tree: str) -> CommandRun:
    if attempt.failure == FAILURE_KIND_DISK_FULL:
        raise StorageError(attempt.error)
    if attempt.status != ATTEMPT_STATUS_COMPLETED:
        raise WrongStatus(f"Its {effect.tool} did not finish. {attempt.error}")
    exit_code = effect.exit_code if effect.HasField("exit_code") else None
    output = effect.result[-limits.CHECK_OUTPUT_CHARS :]
    return CommandRun(effect_id=effect.effect_id, exit_code=exit_code, output=output, tree=tree)
