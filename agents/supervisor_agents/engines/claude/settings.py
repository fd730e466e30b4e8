"""Claude Code's settings files."""

from supervisor_agents.engines.preset import Setup
from supervisor_agents.engines.settings_files import folder_in
from supervisor_agents.frames import dig
from supervisor_agents.harnesses.files import read_small

_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY")


def endpoint(setup: Setup) -> str:
    # The `env` of its settings beats the environment.
    in_settings = dig(read_small(f"{folder_in(setup, 'CLAUDE_CONFIG_DIR', '.claude')}/settings.json"), "env")
    variables = setup.variables | (in_settings if isinstance(in_settings, dict) else {})
    for cloud in _CLOUDS:
        if str(variables.get(f"CLAUDE_CODE_USE_{cloud}")).lower() in ("1", "true"):
            return str(variables.get(f"ANTHROPIC_{cloud}_BASE_URL", ""))
    return str(variables.get("ANTHROPIC_BASE_URL", ""))
