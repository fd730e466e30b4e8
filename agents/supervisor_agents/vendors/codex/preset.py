"""Codex."""

import os

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.listings import listing_of
from supervisor_agents.drivers.preset import Preset
from supervisor_agents.files.polling import read_small
from supervisor_agents.frames import dig, text_at
from supervisor_agents.vendors.codex import sandbox
from supervisor_agents.vendors.codex.settings import provider_of, user_config, user_folder
from supervisor_proto.v1.common_pb2 import TIER_MANAGED, EngineSpec

# The reasoning effort for a user who has configured none.
_DEFAULT_EFFORT = "low"


def _endpoint(context: AgentContext) -> str:
    config = user_config(context)
    provider = provider_of(config)
    if provider == "openai":
        return text_at(config, "openai_base_url")
    return text_at(config, "model_providers", provider, "base_url")


def _has_login(context: AgentContext) -> bool:
    config = user_config(context)
    name = provider_of(config)
    provider = dig(config, "model_providers", name)
    if variable := text_at(provider, "env_key"):
        return bool(context.variables.get(variable))
    if name != "openai" and not dig(provider, "requires_openai_auth"):
        return True
    # A login in the system's keyring cannot be seen from here.
    is_in_keyring = text_at(config, "cli_auth_credentials_store") == "keyring"
    return is_in_keyring or os.path.exists(user_folder(context) / "auth.json")


def _estimates_cost(context: AgentContext) -> bool:
    config = user_config(context)
    if model := context.model or text_at(config, "model"):
        return listing_of(EngineSpec(model=model)) is not None
    # Its default is one of OpenAI's, and a turn checks that it is listed before any work.
    return True


def _reasoning(context: AgentContext) -> str:
    user = user_config(context)
    folders = context.checkout_folders
    # As when it is run by hand, a repository's config counts only if the user has told Codex to trust it.
    is_trusted = any(text_at(user, "projects", str(folder), "trust_level") == "trusted" for folder in folders)
    nearest_first = [read_small(f"{folder}/.codex/config.toml") for folder in reversed(folders) if is_trusted]
    efforts = [text_at(config, "model_reasoning_effort") for config in [*nearest_first, user]]
    return next(filter(None, efforts), _DEFAULT_EFFORT)


def _warnings(context: AgentContext) -> list[str]:
    names = []
    for folder in context.checkout_folders:
        config, hooks = folder / ".codex" / "config.toml", folder / ".codex" / "hooks.json"
        if keys := [key for key in ("mcp_servers", "hooks") if dig(read_small(str(config)), key)]:
            names.append(f"{context.display_path(config)} ({', '.join(keys)})")
        if read_small(str(hooks)):
            names.append(context.display_path(hooks))
    if not names:
        return []
    return [
        f"Codex will run without these settings of the repository: {'; '.join(names)}. It acts only through the "
        "supervisor's tools, so only --sandbox with --codex-native loads them."
    ]


PRESET = Preset(
    kind="codex",
    tier=TIER_MANAGED,
    endpoint=_endpoint,
    warnings=_warnings,
    reasoning=_reasoning,
    has_login=_has_login,
    needs=sandbox.needs,
    estimates_cost=_estimates_cost,
    resume_command="codex resume",
    tested_version="0.177.3",
)
