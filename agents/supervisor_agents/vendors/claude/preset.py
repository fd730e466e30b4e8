"""Claude Code."""

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.preset import Preset
from supervisor_agents.vendors.claude import extensions, instructions, sandbox, settings


def _warnings(context: AgentContext) -> list[str]:
    return [
        *settings.billing_warnings(context),
        *settings.hook_warnings(context),
        *settings.unreadable_warnings(context),
        *context.warn_of_utf_16("Claude Code", [*instructions.FILES, *extensions.FILES]),
        *context.warn_of_left_out("Claude Code", [*settings.left_out(context), *extensions.left_out(context)]),
    ]


PRESET = Preset(
    kind="claude",
    endpoint=settings.endpoint,
    warnings=_warnings,
    has_login=settings.has_login,
    needs=sandbox.needs,
    reports_cost=True,
    resume_command="claude --resume",
    tested_version="2.1.358",
)
