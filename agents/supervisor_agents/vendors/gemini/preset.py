"""Gemini CLI."""

from supervisor_agents.drivers.preset import Preset

PRESET = Preset(
    endpoint=lambda context: context.variables.get("GOOGLE_GEMINI_BASE_URL", ""),
    reports_tokens=False,
)
