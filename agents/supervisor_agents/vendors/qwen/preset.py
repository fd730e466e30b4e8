"""Qwen Code."""

import os
from pathlib import Path

from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.drivers.preset import Preset
from supervisor_agents.sandbox.needs import Needs

# The defaults that make it ask before it acts.
OUR_SETTINGS = Path(__file__).with_name("settings.json")


def _needs(context: AgentContext) -> Needs:
    folder = context.home / ".qwen"
    return Needs(
        hosts=["chat.qwen.ai", "portal.qwen.ai", "dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"],
        keys=["OPENAI_*", "QWEN_*", "DASHSCOPE_*"],
        own_folders=[folder],
        read=[OUR_SETTINGS, *(folder / name for name in ("QWEN.md", "commands", "agents", "skills"))],
        project_settings=[".qwen/"],
        files={folder / "settings.json": read_text(folder / "settings.json") or "{}"},
        logins=[folder / "oauth_creds.json"],
    )


def _has_login(context: AgentContext) -> bool:
    return bool(context.variables.get("OPENAI_API_KEY")) or os.path.exists(context.home / ".qwen" / "oauth_creds.json")


PRESET = Preset(
    needs=_needs,
    endpoint=lambda context: context.variables.get("OPENAI_BASE_URL", ""),
    has_login=_has_login,
    resume_command="qwen --resume",
    tested_version="0.15.10",
)
