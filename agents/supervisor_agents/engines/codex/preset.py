"""Codex."""

from typing import Any

from supervisor_agents.engines.preset import Preset, Setup
from supervisor_agents.engines.settings_files import folder_in
from supervisor_agents.frames import text_at
from supervisor_agents.harnesses.files import read_small


def _user_config(setup: Setup) -> Any:
    return read_small(f"{folder_in(setup, 'CODEX_HOME', '.codex')}/config.toml")


def _endpoint(setup: Setup) -> str:
    config = _user_config(setup)
    provider = text_at(config, "model_provider") or "openai"
    if provider == "openai":
        return text_at(config, "openai_base_url")
    return text_at(config, "model_providers", provider, "base_url")


CODEX = Preset(
    kind="codex",
    module="codex.engine",
    endpoint=_endpoint,
    resume_command="codex resume",
    tested_version="0.177.3",
)
