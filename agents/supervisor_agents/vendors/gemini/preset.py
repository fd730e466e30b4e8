"""Gemini CLI."""

import os

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.preset import Preset


def _has_login(context: AgentContext) -> bool:
    has_key = any(map(context.variables.get, ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI")))
    return has_key or os.path.exists(context.home / ".gemini" / "oauth_creds.json")


PRESET = Preset(
    endpoint=lambda context: context.variables.get("GOOGLE_GEMINI_BASE_URL", ""),
    has_login=_has_login,
    reports_tokens=False,
)
