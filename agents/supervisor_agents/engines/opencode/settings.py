"""OpenCode's config files."""

import re
from contextlib import suppress
from pathlib import Path

import json5

from supervisor_agents.engines.preset import Setup
from supervisor_agents.engines.settings_files import folder_in
from supervisor_agents.frames import Frame, text_at


def endpoint(setup: Setup) -> str:
    folder = f"{folder_in(setup, 'XDG_CONFIG_HOME', '.config')}/opencode"
    paths = [f"{folder}/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")]
    configs: list[Frame] = []
    for path in [*paths, setup.variables.get("OPENCODE_CONFIG", "")]:
        with suppress(OSError, ValueError):
            configs.append(json5.loads(Path(path).read_text(encoding="utf-8-sig")))
    with suppress(ValueError):
        configs.append(json5.loads(setup.variables.get("OPENCODE_CONFIG_CONTENT", "")))

    def last(*keys: str) -> str:
        return next(filter(None, (text_at(config, *keys) for config in reversed(configs))), "")

    provider = (setup.model or last("model")).partition("/")[0]
    url = last("provider", provider, "options", "baseURL")
    return re.sub(r"\{env:([^}]+)\}", lambda found: setup.variables.get(found[1], ""), url)
