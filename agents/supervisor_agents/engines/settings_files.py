"""Finding the files that hold an agent's settings."""

import os

from supervisor_agents.engines.preset import Setup


def folder_in(setup: Setup, variable: str, default: str) -> str:
    """The folder that the user's `variable` names, or else `default` in their home."""
    home = setup.variables.get("HOME") or os.path.expanduser("~")
    return setup.variables.get(variable) or os.path.join(home, default)
