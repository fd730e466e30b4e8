"""What is known about agents. It is in a package that a client may not import, so that is run as a program."""

import functools
import sys


@functools.cache
def agent_names() -> list[str]:
    """What `--agent` takes."""
    return _output_of("supervisor_agents.vendors.registry").split()


def _output_of(module: str, *arguments: str) -> str:
    import subprocess

    argv = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.check_output(argv, stdin=subprocess.DEVNULL, text=True)
