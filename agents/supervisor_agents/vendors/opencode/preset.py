"""OpenCode."""

from supervisor_agents.drivers.preset import Preset
from supervisor_agents.vendors.opencode import settings

PRESET = Preset(
    endpoint=settings.endpoint,
    warnings=settings.warnings,
    has_login=settings.has_login,
    reports_cost=True,
    resume_command="opencode --session",
    tested_version="1.19.5",
)
