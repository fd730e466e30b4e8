"""Claude Code."""

from supervisor_agents.engines.claude import settings
from supervisor_agents.engines.preset import Preset

CLAUDE = Preset(
    kind="claude",
    module="claude.engine",
    endpoint=settings.endpoint,
    reports_cost=True,
    resume_command="claude --resume",
    tested_version="2.1.358",
)
