"""Claude Code."""

from supervisor_agents.engines.claude import library, settings
from supervisor_agents.engines.preset import Preset
from supervisor_agents.engines.surroundings import Surroundings


def _warnings(around: Surroundings) -> list[str]:
    return [
        *settings.billing_warnings(around),
        *settings.hook_warnings(around),
        *settings.unreadable_warnings(around),
        *around.warn_of_left_out("Claude Code", [*settings.left_out(around), *library.left_out(around)]),
    ]


CLAUDE = Preset(
    kind="claude",
    module="claude.engine",
    endpoint=settings.endpoint,
    warnings=_warnings,
    reports_cost=True,
    resume_command="claude --resume",
    tested_version="2.1.358",
)
