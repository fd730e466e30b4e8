"""A prompt that starts with the name of one of the user's or the project's commands, as in `/tidy the header`."""

import re
from dataclasses import dataclass

from supervisor_agents.drivers.turn import Turn
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK

_INVOCATION = re.compile(r"\s*/(\w[\w:./-]*)(?:\s+(.*))?", re.DOTALL)
_INLINE_SHELL = re.compile(r"(?<![\w`])!`([^`]+)`")
_SHELL_BLOCK = re.compile(r"^```![ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Invocation:
    name: str
    arguments: str
    # What the supervisor added after the user's words, such as a job's brief.
    note: str


def invocation_in(turn: Turn) -> Invocation | None:
    """None unless the prompt looks like a command. Only the agent knows whether there is one of that name."""
    prompt = turn.start.input[-1].text if turn.start.input else ""
    request, mark, note = prompt.partition(f"\n\n{NUDGE_MARK}")
    found = _INVOCATION.fullmatch(request)
    return Invocation(found[1], (found[2] or "").strip(), (mark + note).strip()) if found else None


def without_embedded_shell(body: str) -> str:
    """Turn a command's embedded shell, such as !`git status`, into a request that the model run it.

    An agent would run it with no approval as it expands the text. The model's own tool call does need approval.
    """
    body = _INLINE_SHELL.sub(r"(run `\1` to see this)", body)
    return _SHELL_BLOCK.sub("Run this, and use its output:\n```sh", body)
