"""Where this user's agents keep their files, as this process's environment says."""

import os
from collections.abc import Mapping

from supervisor_proto.v1.observer_pb2 import ObserverSettings


def observer_settings(environment: Mapping[str, str] = os.environ) -> ObserverSettings:
    home = environment.get("HOME") or os.path.expanduser("~")

    def path(variable: str, default: str = "") -> str:
        chosen = environment.get(variable) or default
        return chosen and os.path.abspath(home + chosen[1:] if chosen.partition("/")[0] == "~" else chosen)

    claude = path("CLAUDE_CONFIG_DIR", "~/.claude")
    claude_projects = path("AGENT_SWITCHBOARD_CLAUDE_PROJECTS", f"{claude}/projects")
    paths = {
        "home": path("HOME", "~"),
        "data_home": path("XDG_DATA_HOME"),
        "claude_projects": claude_projects,
        "claude_sessions": f"{claude}/sessions",
        "claude_settings": path("AGENT_SWITCHBOARD_CLAUDE_SETTINGS", f"{claude}/settings.json"),
        "codex_home": path("CODEX_HOME", "~/.codex"),
        "grok_sessions": path("AGENT_SWITCHBOARD_GROK_SESSIONS", "~/.grok/sessions"),
        "grok_config": path("AGENT_SWITCHBOARD_GROK_CONFIG", "~/.grok/config.toml"),
        "cursor_config": path("AGENT_SWITCHBOARD_CURSOR_CONFIG", "~/.cursor/cli-config.json"),
        "cursor_logs": path("AGENT_SWITCHBOARD_CURSOR_LOGS", "~/cursor-bridge/logs"),
    }
    channel_dirs = (
        path("AGENT_SWITCHBOARD_CHANNEL_DIR"),
        path("AGENT_SWITCHBOARD_CURSOR_CHANNEL_DIR"),
        path("AGENT_SWITCHBOARD_CURSOR_CHANNELS", "~/cursor-bridge/channels"),
    )
    return ObserverSettings(
        channel_dirs=[os.fsencode(folder) for folder in channel_dirs if folder],
        **{name: os.fsencode(value) for name, value in paths.items()},
    )
