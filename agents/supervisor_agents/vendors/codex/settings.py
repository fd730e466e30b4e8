"""The user's Codex settings."""

from pathlib import Path
from typing import Any

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.files.polling import read_small
from supervisor_agents.frames import text_at


def user_folder(context: AgentContext) -> Path:
    return context.user_folder("CODEX_HOME", ".codex")


def user_config(context: AgentContext) -> Any:
    return read_small(f"{user_folder(context)}/config.toml")


def provider_of(config: Any) -> str:
    return text_at(config, "model_provider") or "openai"
