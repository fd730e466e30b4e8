"""Qwen Code."""

from supervisor_agents.drivers.preset import Preset

PRESET = Preset(
    endpoint=lambda context: context.variables.get("OPENAI_BASE_URL", ""),
    resume_command="qwen --resume",
    tested_version="0.15.10",
)
