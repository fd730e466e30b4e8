"""Qwen Code."""

from supervisor_agents.engines.preset import Preset

QWEN = Preset(
    kind="acp",
    module="qwen.engine",
    endpoint=lambda around: around.variables.get("OPENAI_BASE_URL", ""),
    resume_command="qwen --resume",
    tested_version="0.15.10",
)
