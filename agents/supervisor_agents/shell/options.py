"""Telling a program's options from its operands, given a closed list of the options that it may have.

An option that is not listed is refused, and so is a shortened one. The list is written like this:

    -abc --all      take no value
    -n# --lines#    take a number
    -e= --regexp=   take any text
    -U? --color?    take a value only if it is attached, as in -U3 and --color=never
    -#              a bare number, as in `head -5`
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell.globs import check_is_literal
from supervisor_proto.runtime.text import one_line

_NUMBER = re.compile(r"[+-]?[0-9]+[a-zA-Z]{0,3}")
# Only these may be given a separate value that looks like an option. Were a version of the program to think that
# another took no value, it would obey what follows.
_TAKE_PATTERNS = {"-e", "--regexp"}


@dataclass(frozen=True)
class Option:
    name: str
    value: str | None = None
    is_attached: bool = False

    def as_arguments(self) -> list[str]:
        if self.value is None:
            return [self.name]
        if not self.is_attached:
            return [self.name, self.value]
        return [f"{self.name}={self.value}" if self.name.startswith("--") else self.name + self.value]


@dataclass
class Parsed:
    options: list[Option] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # How many of the operands came before `--`. None if there was none.
    before_dashes: int | None = None
    # The options, and their values, that follow an operand. The tools of macOS take these for files.
    after_operands: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[str]:
        return [option.value for option in self.options if option.name in names and option.value is not None]


class Options:
    def __init__(self, *lists: str) -> None:
        # By name: "", "#", "=" or "?".
        self._takes: dict[str, str] = {}
        for entry in " ".join(lists).split():
            if entry != "-#" and entry[-1] in "#=?":
                self._takes[entry[:-1]] = entry[-1]
            elif entry.startswith("--"):
                self._takes[entry] = ""
            else:
                self._takes |= {f"-{letter}": "" for letter in entry[1:]}

    def select(self, parsed: Parsed) -> list[str]:
        """Those of the parsed options that are on this list, as arguments again."""
        listed = [
            each for each in parsed.options if each.name in self._takes or _is_bare_number(each.name, self._takes)
        ]
        return [argument for option in listed for argument in option.as_arguments()]

    def parse(self, program: str, arguments: Sequence[str]) -> Parsed:
        parsed, rest = Parsed(), iter(arguments)
        for argument in rest:
            if argument == "-" or not argument.startswith("-") or parsed.before_dashes is not None:
                parsed.operands.append(argument)
                continue
            options: list[Option] = []
            if argument == "--":
                parsed.before_dashes = len(parsed.operands)
            else:
                options = self._read(program, argument, rest)
            parsed.options += options
            if parsed.operands:
                parsed.after_operands += [
                    argument,
                    *(each.value for each in options if each.value and not each.is_attached),
                ]
        return parsed

    def _read(self, program: str, argument: str, rest: Iterator[str]) -> list[Option]:
        if _is_bare_number(argument, self._takes):
            return [Option(argument)]
        if argument.startswith("--"):
            name, equals, value = argument.partition("=")
            return [self._option(program, name, value if equals else None, rest)]
        options: list[Option] = []
        for position, letter in enumerate(argument[1:], start=2):
            if self._takes.get(f"-{letter}"):
                return [*options, self._option(program, f"-{letter}", argument[position:] or None, rest)]
            options.append(self._option(program, f"-{letter}", None, rest))
        return options

    def _option(self, program: str, name: str, attached: str | None, rest: Iterator[str]) -> Option:
        takes = self._takes.get(name)
        if takes is None or name == "-#" or (attached is not None and not takes):
            raise ToolError(f"{one_line(name)} is not one of the options with which `{program}` is known only to read.")
        if takes in ("", "?"):
            return Option(name, attached, is_attached=True)
        value = next(rest, None) if attached is None else attached
        if value is None or (takes == "#" and not _NUMBER.fullmatch(value)):
            raise ToolError(f"`{program} {name}` needs {'a number' if takes == '#' else 'a value'}.")
        check_is_literal(value)
        if takes == "=" and attached is None and len(value) > 1 and value[0] == "-" and name not in _TAKE_PATTERNS:
            raise ToolError(f"The value of `{program} {name}` looks like an option. Attach it to {name}.")
        return Option(name, value, is_attached=attached is not None)


def _is_bare_number(argument: str, takes: dict[str, str]) -> bool:
    return "-#" in takes and bool(re.fullmatch("-[0-9]+", argument))
