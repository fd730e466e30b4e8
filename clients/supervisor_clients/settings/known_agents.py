"""What is known about agents. It is in a package that a client may not import, so that is run as a program."""

import functools
import json
import sys
from pathlib import Path


@functools.cache
def agent_names() -> list[str]:
    """What `--agent` takes."""
    return _output_of("supervisor_agents.vendors.registry").split()


def installed_agents(folder: Path) -> dict[str, bool]:
    """Those on PATH, each with whether it has a login or a key when it is run in `folder`."""
    found: dict[str, bool] = json.loads(_output_of("supervisor_agents.engines.installed", str(folder)))
    return found


def _output_of(module: str, *arguments: str) -> str:
    import subprocess

    argv = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.check_output(argv, stdin=subprocess.DEVNULL, text=True)
