"""Gemini CLI."""

import os

from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.drivers.preset import Preset
from supervisor_agents.sandbox.needs import Needs


def _needs(context: AgentContext) -> Needs:
    folder = context.home / ".gemini"
    return Needs(
        hosts=[f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2", "*aiplatform")],
        quiet_hosts=["play.googleapis.com"],
        keys=["GEMINI_*", "GOOGLE_API_KEY"],
        own_folders=[folder],
        read=[folder / name for name in ("GEMINI.md", "commands", "extensions", "skills")],
        project_settings=[".gemini/"],
        files={folder / "settings.json": read_text(folder / "settings.json") or "{}"},
        logins=[folder / "oauth_creds.json"],
    )


def _has_login(context: AgentContext) -> bool:
    has_key = any(map(context.variables.get, ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI")))
    return has_key or os.path.exists(context.home / ".gemini" / "oauth_creds.json")


PRESET = Preset(
    needs=_needs,
    endpoint=lambda context: context.variables.get("GOOGLE_GEMINI_BASE_URL", ""),
    has_login=_has_login,
    reports_tokens=False,
)
