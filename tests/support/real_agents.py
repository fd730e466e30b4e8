"""Setting up the pinned real agents in a world, each pointed at its scripted model with a dummy key.

Each function returns the flags that choose the agent.
"""

import json
import os
from pathlib import Path

from tests.support.world import KEY

PROGRAMS = Path(__file__).resolve().parents[1] / "real_agents" / "node_modules" / ".bin"


def put_on_path(world, name):
    assert os.environ.get("AGENT_SUPERVISOR_ISOLATION"), "Real agents run only under scripts/isolated: use `make test`."
    assert (PROGRAMS / name).exists(), f"{name} is not installed: use `make test`."
    (world.bin / name).symlink_to(PROGRAMS / name)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def opencode(world, **more_config):
    put_on_path(world, "opencode")
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": world.model.base_url, "apiKey": "{env:MODEL_KEY}"},
        "models": {name: {"tool_call": True, "limit": {"context": 100_000, "output": 4096}} for name in ("m", "other")},
    }
    config = {"model": "mock/m", "small_model": "mock/m", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    config |= {"share": "disabled", "lsp": False, "formatter": False, "agent": {"title": {"disable": True}}}
    folder = world.home / ".config" / "opencode"
    _write(folder / "opencode.json", json.dumps(config | more_config))
    # These two stop it from installing its plugin library, which waits over a minute with no network.
    (folder / "node_modules").mkdir()
    _write(folder / "package-lock.json", '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}')
    # It would spend half of each start on its built-in list of every provider's models.
    _write(world.folder / "no-models.json", "{}")
    world.env["OPENCODE_MODELS_PATH"] = str(world.folder / "no-models.json")
    features = ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS"]
    world.env |= {f"OPENCODE_DISABLE_{feature}": "1" for feature in features} | {"npm_config_offline": "true"}
    return ["--agent", "opencode"]


def qwen(world):
    put_on_path(world, "qwen")
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},
    }
    _write(world.home / ".qwen" / "settings.json", json.dumps(settings))
    world.env |= {"OPENAI_BASE_URL": world.model.base_url, "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "m"}
    return ["--agent", "qwen"]


def claude(world):
    put_on_path(world, "claude")
    world.env |= {"ANTHROPIC_BASE_URL": world.model.origin, "ANTHROPIC_API_KEY": KEY}
    world.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return ["--agent", "claude"]


def codex(world, more_config="", top_config=""):
    put_on_path(world, "codex")
    config = f"""
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{world.model.base_url}"
wire_api = "responses"
env_key = "MODEL_KEY"
"""
    _write(world.home / ".codex" / "config.toml", top_config + config + more_config)
    return ["--agent", "codex"]
