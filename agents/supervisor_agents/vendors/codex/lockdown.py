"""Taking away every tool that Codex has of its own, so that it can act only through ours."""

import json
from functools import lru_cache
from typing import Any

from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, dig, frames_at, parse_frame, text_at
from supervisor_proto.runtime import limits

# Which tools are offered depends on the model's name, so each of these matters for some model.
_SETTINGS: Frame = {
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.include_instructions": False,
    # Codex would read AGENTS.md itself, outside the journal.
    "project_doc_max_bytes": 0,
    "notify": [],
    **{
        f"features.{feature}": False
        for feature in (
            *("shell_tool", "view_image", "goals", "sleep_tool", "multi_agent", "apps", "plugins", "image_generation"),
            *("model_catalog_lookup", "hooks", "memories", "shell_snapshot", "unbounded_connection_retries"),
        )
    },
}
# Nobody is there to be asked, and it is the supervisor that waits out an outage.
_EVEN_WITH_ITS_OWN_TOOLS = ("tools.experimental_request_user_input.enabled", "features.unbounded_connection_retries")
_MODEL_WITHOUT_TOOLS: Frame = {
    "apply_patch_tool_type": None,
    "tool_mode": "direct",
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
# Its waits start at 0.2 s and double, so this many fit in limits.BLIP_S.
_RETRIES_IN_A_BLIP = 4
# The kinds of item that are no tool use. Any other, a new one too, counts as Codex acting by itself.
HARMLESS_ITEMS = {
    *("userMessage", "agentMessage", "reasoning", "plan", "contextCompaction", "dynamicToolCall", "functionCallOutput"),
}


@lru_cache(maxsize=4)
def catalog_without_tools(bundled: bytes) -> str:
    """Some tools cannot be switched off, but only left out of the description of the model."""
    models = frames_at(parse_frame(bundled), "models")
    if not models:
        raise TurnFailed("`codex debug models --bundled` gave no models, so Codex's own tools cannot be turned off.")
    return json.dumps({"models": [model | _MODEL_WITHOUT_TOOLS for model in models]})


def settings(catalog_path: str) -> list[str]:
    """Each is KEY=VALUE, for `-c`. `catalog_path` is a file that holds `catalog_without_tools`."""
    return [f"{key}={json.dumps(value)}" for key, value in (_SETTINGS | {"model_catalog_json": catalog_path}).items()]


def thread_config(user_config: Any, turn: Turn) -> Frame:
    """The settings of a thread. They must be given again on every fork, which inherits none of them."""
    config: Frame = {"model_reasoning_effort": turn.manifest.engine.reasoning}
    if turn.manifest.engine.own_tools:
        config |= {name: _SETTINGS[name] for name in _EVEN_WITH_ITS_OWN_TOOLS}
    else:
        # Each MCP server is turned off by name, since an empty table would not clear them.
        servers = {name: {"enabled": False} for name in dig(user_config, "mcp_servers") or {}}
        config |= _SETTINGS | {"mcp_servers": servers}
    # Only a provider that the user has defined can be changed. The built-in one's retries are reported instead.
    provider = text_at(user_config, "model_provider")
    if dig(user_config, "model_providers", provider):
        # It reports the retries of a stream and not those of a request, so only the first kind is allowed.
        retries = {"request_max_retries": 0, "stream_max_retries": _RETRIES_IN_A_BLIP if turn.waits_out_outages else 0}
        # By itself it gives up on a silent model after five minutes. That is for our idle timeout to do.
        idle_timeout = {"stream_idle_timeout_ms": 2 * (turn.start.options.idle_timeout_ms or limits.IDLE_TIMEOUT_MS)}
        config["model_providers"] = {provider: retries | idle_timeout}
    return config
