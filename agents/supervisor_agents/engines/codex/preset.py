"""Codex."""

from pathlib import Path
from typing import Any

from supervisor_agents.engines.preset import Preset
from supervisor_agents.engines.surroundings import Surroundings
from supervisor_agents.frames import dig, text_at
from supervisor_agents.harnesses.files import read_small

# For a user who has configured none.
_DEFAULT_EFFORT = "low"


def user_folder(around: Surroundings) -> Path:
    return around.user_folder("CODEX_HOME", ".codex")


def _user_config(around: Surroundings) -> Any:
    return read_small(f"{user_folder(around)}/config.toml")


def _endpoint(around: Surroundings) -> str:
    config = _user_config(around)
    provider = text_at(config, "model_provider") or "openai"
    if provider == "openai":
        return text_at(config, "openai_base_url")
    return text_at(config, "model_providers", provider, "base_url")


def _reasoning(around: Surroundings) -> str:
    user = _user_config(around)
    folders = around.checkout_folders
    # As by hand, a repository's config counts only if the user has told Codex to trust it.
    is_trusted = any(text_at(user, "projects", str(folder), "trust_level") == "trusted" for folder in folders)
    nearest_first = [read_small(f"{folder}/.codex/config.toml") for folder in reversed(folders) if is_trusted]
    efforts = [text_at(config, "model_reasoning_effort") for config in [*nearest_first, user]]
    return next(filter(None, efforts), _DEFAULT_EFFORT)


def _warnings(around: Surroundings) -> list[str]:
    names = []
    for folder in around.checkout_folders:
        config, hooks = folder / ".codex" / "config.toml", folder / ".codex" / "hooks.json"
        if keys := [key for key in ("mcp_servers", "hooks") if dig(read_small(str(config)), key)]:
            names.append(f"{around.shown(config)} ({', '.join(keys)})")
        if read_small(str(hooks)):
            names.append(around.shown(hooks))
    if not names:
        return []
    return [
        f"Codex will run without these settings of the repository: {'; '.join(names)}. It acts only through the "
        "supervisor's tools, so --repo-settings does not load them."
    ]


CODEX = Preset(
    kind="codex",
    module="codex.engine",
    endpoint=_endpoint,
    warnings=_warnings,
    reasoning=_reasoning,
    resume_command="codex resume",
    tested_version="0.177.3",
)
