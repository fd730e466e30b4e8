"""One question to an agent's own CLI, apart from the session that is being judged."""

import secrets
import tempfile
from pathlib import Path

from supervisor_agents.harnesses.cli import Answer, Cli, Question
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.settings.judge_settings import JUDGING
from supervisor_proto.runtime.system.environment import umask_of
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.tool_host_pb2 import Workspace


async def ask(
    agent: str, program: str, model: str, environment: Environment, attempts: ServedAttempts, question: Question
) -> Answer:
    # It is tagged as an attempt would be, so that all of its processes can be ended.
    tag = f"judge-{secrets.token_hex(8)}"
    # An empty folder, so that no repository's settings or instructions are loaded.
    with tempfile.TemporaryDirectory(prefix="judge-", ignore_cleanup_errors=True) as folder, attempts.serving(tag):
        launcher = Launcher(Workspace(root=folder, environment=_outside_any_session(environment), attempt_id=tag))
        cli = Cli(program, launcher, Path(folder), model)
        try:
            return await registry.hooks()[agent].ask(cli, question)
        finally:
            await launcher.end_processes()


def _outside_any_session(environment: Environment) -> Environment:
    """A hook inherits variables that would make the new process a part of the session that is being judged."""
    prefixes = tuple(prefix for hook in registry.hooks().values() for prefix in hook.session_variables)
    variables = {name: value for name, value in environment.variables.items() if not name.startswith(prefixes)}
    return Environment(variables=variables | {JUDGING: b"1"}, umask=umask_of(environment))
