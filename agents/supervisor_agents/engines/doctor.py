"""A program that prints, as JSON, what `doctor` needs to know about the agents, the providers and the sandbox."""

import asyncio
import json
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from supervisor_agents.engines.choice import PRESETS, PROVIDERS
from supervisor_agents.launch.launcher import Launcher, check_that_it_starts
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.v1.tool_host_pb2 import Workspace

_TIMEOUT_S = 30


def facts_about(agent: str) -> dict[str, str | None]:
    hook = registry.hooks().get(agent)
    runtime = hook.runtime if hook else None
    return {"version": _version_of(agent), "tested": PRESETS[agent].tested_version, "runtime": runtime}


def _version_of(program: str) -> str | None:
    """None if it is not installed, and empty if it does not say."""
    try:
        # A version manager may choose the program by the current folder.
        folder = os.getcwd()
    except FileNotFoundError:
        folder = "/"
    launcher = Launcher(Workspace(root=folder, environment=own_environment(), attempt_id=f"doctor-{os.getpid()}"))
    try:
        said = launcher.run_blocking([program, "--version"], folder=folder, timeout_s=_TIMEOUT_S).stdout
    except FileNotFoundError:
        return None
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(r"\d+\.\d+[\w.+-]*", said, re.ASCII)
    return found[0] if found else ""


def fault_of_sandbox() -> str:
    """Empty if one starts."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(environment=own_environment(), attempt_id=f"doctor-{os.getpid()}")
        workspace.root = tempfile.mkdtemp(dir=folder)
        for name in ("folder", "caches", "worktrees", "temporary"):
            setattr(workspace.confinement, name, os.path.join(folder, name))
        try:
            asyncio.run(check_that_it_starts(workspace))
        except SupervisorError as error:
            return str(error)
    return ""


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        agents = dict(zip(PRESETS, pool.map(facts_about, PRESETS), strict=True))
    keys = [provider.api_key_env for provider in PROVIDERS.values() if provider.api_key_env]
    print(json.dumps({"agents": agents, "keys": keys, "sandbox": fault_of_sandbox()}))
