"""OpenCode."""

from supervisor_agents.drivers.preset import Preset
from supervisor_agents.vendors.opencode import sandbox, settings

PRESET = Preset(
    endpoint=settings.endpoint,
    warnings=settings.warnings,
    has_login=settings.has_login,
    needs=sandbox.needs,
    reports_cost=True,
    resume_command="opencode --session",
    tested_version="1.19.5",
)
