"""Expanding the user's and the repository's commands and skills.

OpenCode would run a command's embedded shell without asking, and let it choose another agent. So it is sent the text.
"""

import re

from supervisor_agents.drivers import front_matter
from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.drivers.slash_commands import Invocation, without_embedded_shell
from supervisor_agents.frames import Frame, text_at
from supervisor_agents.vendors.opencode import settings

_BUILT_IN = ("init", "review", "customize-opencode")
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS|[1-9]\d{0,2})")
_ARGUMENT = re.compile(r"\"([^\"]*)\"|'([^']*)'|(\S+)")


def template_of(name: str, context: AgentContext, known: list[Frame]) -> str:
    """Empty if there is no such command. `known` is OpenCode's own list, which lacks the repository's."""
    templates = [text_at(each, "template") for each in known if each.get("name") == name and name not in _BUILT_IN]
    for config in settings.configs_in([*context.checkout_folders, *context.folders]):
        templates.append(text_at(config, "command", name, "template"))
    for folder in (".opencode/command", ".opencode/commands"):
        for place, source in context.find_all(f"{folder}/**/*.md").items():
            if str(place) == f"{folder}/{name}.md":
                templates.append(front_matter.split(read_text(source))[1])
    return next(filter(None, reversed(templates)), "")


def expanded(template: str, invocation: Invocation) -> str:
    arguments = ["".join(groups) for groups in _ARGUMENT.findall(invocation.arguments)]
    placeholders = _PLACEHOLDER.findall(template)
    last = max((int(each) for each in placeholders if each.isdigit()), default=0)

    def filled(placeholder: re.Match[str]) -> str:
        if placeholder[1] == "ARGUMENTS":
            return invocation.arguments
        number = int(placeholder[1])
        # The highest number takes the rest.
        return " ".join(arguments[number - 1 : None if number == last else number])

    text = _PLACEHOLDER.sub(filled, without_embedded_shell(template)).strip()
    return "\n\n".join(filter(None, [text, "" if placeholders else invocation.arguments, invocation.note]))
