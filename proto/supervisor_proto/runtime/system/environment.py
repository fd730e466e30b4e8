"""Process environments as they travel from a client to whatever runs on its behalf."""

import os

from supervisor_proto.runtime.system.forge_logins import configured_forges
from supervisor_proto.v1.common_pb2 import Environment

ATTEMPT_TAG = "AGENT_SUPERVISOR_ATTEMPT"
# Marks a process that `end_tagged` spares, with its descendants.
OUTLIVES_ATTEMPT = "AGENT_SUPERVISOR_OUTLIVES_ATTEMPT"

_DEFAULT_UMASK = 0o022
# The only way to read the umask is to set it, so do that once, before there are threads to race with.
_OWN_UMASK = os.umask(_DEFAULT_UMASK)
os.umask(_OWN_UMASK)


def own_environment() -> Environment:
    variables = {name: os.fsencode(value) for name, value in os.environ.items() if name.isprintable()}
    forges = configured_forges()
    for forge in forges:
        variables.pop(forge.token_variable, None)
    return Environment(variables=variables, umask=_OWN_UMASK, forges=forges)


def without_forges(environment: Environment) -> Environment:
    """For an engine, which may be someone else's program."""
    rest = Environment()
    rest.CopyFrom(environment)
    rest.ClearField("forges")
    return rest


def forge_tokens(environment: Environment) -> dict[str, str]:
    """The variables that `own_environment` took out."""
    return {forge.token_variable: os.fsdecode(forge.token) for forge in environment.forges if forge.token}


def variables_of(environment: Environment) -> dict[str, str]:
    return {name: os.fsdecode(value) for name, value in environment.variables.items()}


def umask_of(environment: Environment) -> int:
    return environment.umask if environment.HasField("umask") else _DEFAULT_UMASK


def attempt_variables(environment: Environment, attempt_id: str, root: str) -> dict[str, str]:
    """The environment of a process that starts in `root` and ends with the attempt."""
    variables = variables_of(environment) | {ATTEMPT_TAG: attempt_id, "PWD": root}
    variables.pop(OUTLIVES_ATTEMPT, None)
    return variables
