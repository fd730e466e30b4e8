"""The agents that `--agent` knows."""

from supervisor_agents.engines.claude.preset import CLAUDE
from supervisor_agents.engines.codex.preset import CODEX
from supervisor_agents.engines.gemini.preset import GEMINI
from supervisor_agents.engines.opencode.preset import OPENCODE
from supervisor_agents.engines.preset import Preset
from supervisor_agents.engines.qwen.preset import QWEN

PRESETS = {"claude": CLAUDE, "codex": CODEX, "opencode": OPENCODE, "qwen": QWEN, "gemini": GEMINI}


def preset_for(agent: str, kind: str) -> Preset | None:
    """None for the hosted engine, and for an ACP agent that is given by its path."""
    return PRESETS.get(agent or kind)
