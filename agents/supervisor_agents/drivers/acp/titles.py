"""The command in a permission request of Gemini CLI, which has no `rawInput`.

It describes a command with `[current working directory DIR]` or `[in DIR]`, then the model's `(description)` and
`[background]`, if there are any. Newer versions send that as content, and the bare command as the title. Older ones put
it in the title after the command. The model writes the command, the folder and the description, and could imitate the
brackets in any of them. So a title is taken apart only if that can be done in just one way.

This is here, and not in Gemini's folder, because Gemini may be run by its path as any ACP agent can.
"""

import os
import re

from supervisor_agents.drivers.context import UNKNOWN_DIRECTORY, Command
from supervisor_agents.frames import Frame, frames_at, text_at

_OPENING = re.compile(r"\[(?:current working directory|in) ")
_PLAIN_FOLDER = r"[\w ./@+-]+"
_AFTER_FOLDER = r"(?: \([^\n]*\))?(?: \[background\])?"


def command_in_title(call: Frame, root: str) -> Command | None:
    title = text_at(call, "title")
    content = "".join(text_at(part, "content", "text") for part in frames_at(call, "content"))
    if title and _OPENING.match(content):
        directory = _directory_in(content, root)
        return Command(title, UNKNOWN_DIRECTORY if directory is None else directory)

    openings = list(_OPENING.finditer(title))
    if len(openings) != 1:
        return None
    command, details = title[: openings[0].start()], title[openings[0].start() :]
    directory = _directory_in(details, root)
    if directory is None or not command.endswith(" ") or not command.strip():
        return None
    return Command(command.removesuffix(" "), directory)


def _directory_in(details: str, root: str) -> str | None:
    if re.fullmatch(rf"\[current working directory {re.escape(root)}\]{_AFTER_FOLDER}", details):
        return ""
    found = re.fullmatch(rf"\[in ({_PLAIN_FOLDER})\]({_AFTER_FOLDER})", details)
    # A later bracket could be the real end of the folder's name.
    if not found or "]" in found[2].removesuffix(" [background]"):
        return None
    return found[1] if os.path.isdir(os.path.join(root, found[1])) else None
