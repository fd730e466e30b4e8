"""What Claude Code needs in a sandbox."""

import json

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.files.polling import read_small
from supervisor_agents.frames import table_at
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.vendors.claude import settings

_USERS_SETTINGS = ("settings.json", "CLAUDE.md", "rules", "agents", "commands", "skills", "hooks", "output-styles")
# By the cloud that serves its model, or "" for its maker's own.
_HOSTS = {
    "": ["api.anthropic.com"],
    "BEDROCK": [
        "bedrock-runtime.*.amazonaws.com",
        "bedrock.*.amazonaws.com",
        "sts.amazonaws.com",
        "sts.*.amazonaws.com",
    ],
    "VERTEX": ["*aiplatform.googleapis.com", "oauth2.googleapis.com"],
    "FOUNDRY": ["*.services.ai.azure.com", "login.microsoftonline.com"],
}
_KEYS = {"": [], "BEDROCK": ["AWS_*"], "VERTEX": ["GOOGLE_*"], "FOUNDRY": ["AZURE_*"]}
_LOGIN_HOSTS = ["platform.claude.com", "console.anthropic.com"]
_QUIET_HOSTS = ["*.anthropic.com", "claude.ai", "*.claude.ai", "*.datadoghq.com", "*.sentry.io", "*.growthbook.io"]


def needs(context: AgentContext) -> Needs:
    folder, cloud = settings.user_folder(context), settings.cloud(context)
    state_file = context.user_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
    # What it knows of the user's other projects is none of this job's business.
    state = {key: value for key, value in table_at(read_small(str(state_file))).items() if key != "projects"}
    return Needs(
        hosts=[*_HOSTS[cloud], *_LOGIN_HOSTS, context.variables.get("CLAUDE_CODE_CUSTOM_OAUTH_URL", "")],
        quiet_hosts=_QUIET_HOSTS,
        keys=["ANTHROPIC_*", "CLAUDE_*", *_KEYS[cloud]],
        own_folders=[folder],
        read=[folder / name for name in _USERS_SETTINGS],
        read_without_links=[each / ".claude" for each in context.checkout_folders],
        project_settings=[".claude/", ".mcp.json"],
        scratch_copies=[folder / "plugins"],
        files={state_file: json.dumps(state)},
        logins=[folder / ".credentials.json"],
    )
