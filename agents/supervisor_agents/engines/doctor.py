"""Prints, for `doctor`, each agent's version beside the tested one, and the variables that providers' keys go in."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from supervisor_agents.engines.choice import PRESETS, PROVIDERS

_TIMEOUT_S = 30


def version_of(program: str) -> str | None:
    """None if it is not there, and empty if it does not say."""
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=_TIMEOUT_S).stdout
    except FileNotFoundError:
        return None
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(rb"\d+\.\d+[\w.+-]*", said)
    return found[0].decode() if found else ""


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        versions = dict(zip(PRESETS, pool.map(version_of, PRESETS), strict=True))
    agents = {name: {"version": versions[name], "tested": preset.tested_version} for name, preset in PRESETS.items()}
    print(json.dumps({"agents": agents, "keys": [each.api_key_env for each in PROVIDERS.values() if each.api_key_env]}))
