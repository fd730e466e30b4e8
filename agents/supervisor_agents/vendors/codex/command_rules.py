"""The commands that the user's and the repository's `.rules` files forbid.

Codex applies them to its own shell, which is off. So it is asked about each command before ours runs it.
"""

import os
import shlex
from contextlib import suppress

from supervisor_agents.drivers.turn import Turn
from supervisor_agents.frames import frames_at, parse_frame, text_at
from supervisor_agents.shell import syntax
from supervisor_agents.vendors.codex.settings import user_folder
from supervisor_proto.runtime.text import one_line

_SHELLS = ("sh", "bash", "zsh", "dash")
# A rule is a short prefix, and a whole command could be too long for an argument list.
_MOST_WORDS = 32
_LONGEST_WORD = 1000


class CommandRules:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        context = turn.context
        folders = [folder / ".codex" for folder in dict.fromkeys([*context.folders, *context.checkout_folders])]
        self._files = [path for folder in [user_folder(context), *folders] for path in folder.glob("rules/*.rules")]

    async def refusal(self, command: str) -> str:
        """Why the command may not run. Empty if it may."""
        if not self._files:
            return ""
        check = [self._turn.start.worker.command, "execpolicy", "check", "--resolve-host-executables"]
        check += [f"--rules={path}" for path in self._files]
        for words in _simple_commands(command):
            done = await self._turn.launcher.run([*check, "--", *words])
            verdict = parse_frame(done.stdout)
            if verdict is None:
                said = one_line(done.stderr.decode(errors="replace"), 500)
                return f"Codex cannot read its rules for commands, so none is run: {said}"
            for match in frames_at(verdict, "matchedRules"):
                rule = match.get("prefixRuleMatch")
                if text_at(rule, "decision") == "forbidden":
                    return f"Codex's rules forbid `{shlex.join(words)}`. {text_at(rule, 'justification')}".strip()
        return ""


def _simple_commands(script: str) -> list[list[str]]:
    """The words of each command in a script, those inside `sh -c` included, cut to the length that a rule can match."""
    commands = []
    for node in syntax.descendants(syntax.parse(script.replace("\0", ""))):
        if node.type != "command":
            continue
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = [_unquoted(syntax.text_of(part)) for part in parts]
        if len(words) > 2 and os.path.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc"):
            commands += _simple_commands(words[2])
        if words:
            commands.append([word[:_LONGEST_WORD] for word in words[:_MOST_WORDS]])
    return commands


def _unquoted(word: str) -> str:
    with suppress(ValueError):
        return " ".join(shlex.split(word))
    return word
