"""What Codex needs in a sandbox. It is in one only with its own tools: otherwise ours are, and it stays outside."""

from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.frames import table_at, text_at
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.vendors.codex.settings import provider_of, user_config, user_folder

_USERS_SETTINGS = ("AGENTS.md", "AGENTS.override.md", "hooks.json", "rules", "prompts", "agents")


def needs(context: AgentContext) -> Needs:
    folder, config = user_folder(context), user_config(context)
    provider = table_at(config, "model_providers", provider_of(config))
    in_headers = map(str, table_at(provider, "env_http_headers").values())
    login_servers = [text_at(config, "chatgpt_base_url"), context.variables.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "")]
    return Needs(
        hosts=["api.openai.com", "chatgpt.com", "*.chatgpt.com", "auth.openai.com", *login_servers],
        quiet_hosts=["*.openai.com", "*.sentry.io"],
        keys=["OPENAI_*", "CODEX_*", text_at(provider, "env_key"), *in_headers],
        own_folders=[folder],
        read=[*(folder / name for name in _USERS_SETTINGS), context.home / ".agents"],
        project_settings=[".codex/"],
        scratch_copies=[folder / "skills"],
        files={folder / "config.toml": read_text(folder / "config.toml")},
        logins=[folder / "auth.json"],
    )
