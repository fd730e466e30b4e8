"""Gemini CLI."""

from supervisor_agents.engines.preset import Preset

GEMINI = Preset(
    kind="acp",
    module="gemini.engine",
    endpoint=lambda around: around.variables.get("GOOGLE_GEMINI_BASE_URL", ""),
    reports_tokens=False,
)
