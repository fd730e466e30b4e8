"""Telling an agent from its command line. Only the program and its first arguments count, never a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from supervisor_agents.harnesses.harness import Harness, base_name, option_value
from supervisor_agents.vendors import registry

# For these, the program is the script that they run.
_INTERPRETER = re.compile(r"node(js)?|bun|(ba|da|z|k)?sh|[Pp]ython[\d.]*")
# With one of these options an interpreter runs no script.
_RUNS_TEXT = re.compile(r"-[a-zA-Z]*c|-m|--eval|--print")
_NODE_RUNS_TEXT = ("-e", "-p")
_TAKES_A_VALUE = ("-r", "--require", "--import", "--loader", "-W", "-X", "-o", "-O", "--rcfile")
_EARLY_ARGUMENTS = 8
_BRIDGES = ("grok-ask", "cursor-ask")
_WRAPPER = "/supervisor_clients/dispatch/shim.py"
_ONLY_PRINTS = ("--version", "-v", "-V", "--help", "-h")
# What a model's or a channel's name looks like. Any other value may be part of a prompt, and is never reported.
_NAME = re.compile(r"[\w.:/@+=,\[\]-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class Program:
    """An agent CLI, a bridge script that runs one, or a lane's wrapper."""

    harness: Harness | None = None
    is_bridge: bool = False
    is_script: bool = False
    args: Sequence[str] = field(default=(), repr=False)

    @property
    def is_wrapper(self) -> bool:
        return not self.harness and not self.is_bridge

    @property
    def is_headless(self) -> bool:
        return bool(
            self.harness and self.harness.headless_arguments.intersection(a.partition("=")[0] for a in self.args)
        )

    @property
    def model(self) -> str:
        return self._named("-m", "--model")

    @property
    def channel(self) -> str:
        return self._named("-c", "--channel") if self.is_bridge else ""

    def launches(self, child: "Program") -> bool:
        """Whether its child is the same agent: the native program, or a fork that has yet to run something else."""
        ends_with_our_args = child.args[len(child.args) - len(self.args) :] == self.args
        passes_on = self.is_script and not child.is_script and ends_with_our_args
        return self.harness is child.harness and (passes_on or self.args == child.args)

    def _named(self, *options: str) -> str:
        # A bridge's prompt may be loose words, so only its first arguments are options.
        value = option_value(self.args[:_EARLY_ARGUMENTS] if self.is_bridge else self.args, *options)
        return value if _NAME.fullmatch(value) else ""


def recognise(argv: Sequence[str]) -> Program | None:
    if (position := _position_of_program(argv)) is None:
        return None
    program, args = argv[position], tuple(argv[position + 1 :])
    if program.endswith(_WRAPPER):
        return Program()
    if base_name(program).partition(".")[0] in _BRIDGES:
        return Program(is_bridge=True, args=args)
    for harness in registry.harnesses():
        if harness.recognises(program, args):
            is_utility = args and (args[0] in harness.utility_commands or args[0] in _ONLY_PRINTS)
            return None if is_utility else Program(harness, is_script=position > 0, args=args)
    return None


def _position_of_program(argv: Sequence[str]) -> int | None:
    """The first argument, or the script if that is an interpreter."""
    if not argv:
        return None
    interpreter = base_name(argv[0])
    if not _INTERPRETER.fullmatch(interpreter):
        return 0
    for position, argument in enumerate(argv[1:_EARLY_ARGUMENTS], 1):
        if _RUNS_TEXT.fullmatch(argument) or (argument in _NODE_RUNS_TEXT and not interpreter.endswith("sh")):
            return None
        if not argument.startswith("-") and argv[position - 1] not in _TAKES_A_VALUE:
            return position
    return None
