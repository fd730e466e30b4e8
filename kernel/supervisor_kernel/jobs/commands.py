"""What a job's own commands and Git calls are given, and how a set-up's or a check's end is read."""

from supervisor_kernel.parts import Parts
from supervisor_kernel.sessions.attempts import OwnCommand
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.secrets import Secrets
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Effect
from supervisor_proto.v1.tool_host_pb2 import Workspace


def environment_of(job: Job, given: Environment) -> Environment:
    environment = Environment()
    environment.CopyFrom(given)
    environment.variables.update(AGENT_SUPERVISOR_JOB=job.name.encode(), AGENT_SUPERVISOR_JOB_INDEX=b"%d" % job.index)
    return environment


def workspace_of(parts: Parts, job: Job, environment: Environment) -> Workspace:
    secrets = Secrets(environment, job.spec.settings.worker.api_key_env)
    return parts.callouts.workspace(job.place.root, job.job_id, secrets.scrubbed_environment())


def own_command(job: Job, tool: str, attempt_id: str) -> OwnCommand:
    command = job.spec.check if tool == "check" else job.spec.setup
    return OwnCommand(attempt_id, job.session, tool, command, job.spec.check_timeout_ms or limits.JOB_CHECK_MS)


def command_run(attempt: Attempt, effect: Effect, tree: str) -> CommandRun:
    if attempt.status != ATTEMPT_STATUS_COMPLETED:
        raise WrongStatus(f"Its {effect.tool} did not finish. {attempt.error}")
    exit_code = effect.exit_code if effect.HasField("exit_code") else None
    output = effect.result[-limits.CHECK_OUTPUT_CHARS :]
    return CommandRun(effect_id=effect.effect_id, exit_code=exit_code, output=output, tree=tree)
