"""The acts that need the user's config file. The command line knows how to read that, so it is run as a process."""

import json
import subprocess
import sys
from typing import Any

from supervisor_proto.runtime.errors import InvalidArgument, ServiceLost
from supervisor_proto.runtime.system.environment import forge_tokens, umask_of, variables_of
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.common_pb2 import Environment

_TIMEOUT_S = 300


def run_command(paths: StatePaths, environment: Environment, *args: str, stdin: str = "") -> Any:
    """What it prints with --json."""
    program = [sys.executable, "-P", "-m", "supervisor_clients.cli", f"--state={paths.database}"]
    try:
        done = subprocess.run(
            [*program, *args, "--json"],
            input=stdin.encode(),
            capture_output=True,
            cwd="/",
            env=variables_of(environment) | forge_tokens(environment),
            umask=umask_of(environment),
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise ServiceLost(f"`agent-supervisor {args[0]}` took more than {_TIMEOUT_S} s, and was ended.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
        raise InvalidArgument(said) if done.returncode == exit_codes.REFUSED else ServiceLost(said)
    return json.loads(done.stdout)
