"""What OpenCode needs in a sandbox."""

import json
import re
from pathlib import Path

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.providers import HOSTS_BY_PROVIDER, KEYS_OF_PROVIDERS
from supervisor_agents.frames import text_at
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.vendors.opencode import settings

_NAME_FILES = ("OPENCODE_CONFIG", "OPENCODE_MODELS_PATH")


def needs(context: AgentContext) -> Needs:
    config, home = settings.effective(context), context.home
    data, state, configuration = (
        context.user_folder(variable, default) / "opencode"
        for variable, default in [
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CONFIG_HOME", ".config"),
        ]
    )
    models = [context.model or text_at(config, "model"), text_at(config, "small_model")]
    # With no model named it chooses among the providers that the user is logged in to.
    providers = [model.partition("/")[0] for model in models] if models[0] else list(HOSTS_BY_PROVIDER)
    named_files = [Path(context.variables[name]) for name in _NAME_FILES if context.variables.get(name)]
    return Needs(
        hosts=[
            "models.dev",
            "models.opencode.ai",
            *(host for each in providers for host in HOSTS_BY_PROVIDER.get(each, [])),
        ],
        quiet_hosts=["opencode.ai", "*.opencode.ai"],
        keys=["OPENCODE_*", *KEYS_OF_PROVIDERS, *re.findall(r"\{env:(\w+)\}", json.dumps(config))],
        own_folders=[data, state],
        read=[*named_files, home / ".claude" / "skills", home / ".claude" / "CLAUDE.md", home / ".agents"],
        read_without_links=[folder / ".opencode" for folder in context.checkout_folders],
        project_settings=[".opencode/", "opencode.json", "opencode.jsonc"],
        # It installs packages beside its settings, and keeps the programs that it has downloaded in its cache.
        scratch_copies=[configuration, home / ".cache" / "opencode"],
        logins=[data / "auth.json"],
    )
