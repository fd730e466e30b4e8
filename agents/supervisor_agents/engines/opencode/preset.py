"""OpenCode."""

from supervisor_agents.engines.opencode import settings
from supervisor_agents.engines.preset import Preset

OPENCODE = Preset(
    kind="acp",
    module="opencode.engine",
    endpoint=settings.endpoint,
    warnings=settings.warnings,
    reports_cost=True,
    resume_command="opencode --session",
    tested_version="1.19.5",
)
