"""Qwen Code."""

import os

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.preset import Preset


def _has_login(context: AgentContext) -> bool:
    return bool(context.variables.get("OPENAI_API_KEY")) or os.path.exists(context.home / ".qwen" / "oauth_creds.json")


PRESET = Preset(
    endpoint=lambda context: context.variables.get("OPENAI_BASE_URL", ""),
    has_login=_has_login,
    resume_command="qwen --resume",
    tested_version="0.15.10",
)
