"""A command line as the shell groups it: pipelines of simple commands, joined by `&&`, `||` and `;`."""

import re
from collections import deque
from dataclasses import dataclass, field

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell.tokens import Redirection, Token, tokens_of
from supervisor_agents.shell.words import Word
from supervisor_proto.runtime.text import one_line

_WRITES_NOTHING = re.compile(r"[12]?>& [12]|[12&]?>>? /dev/null")
_MALFORMED = "It could not be parsed as a shell command."


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    # The file after `<`.
    input: Word | None = None


@dataclass
class Pipeline:
    # What joins it to the pipeline before: "&&", "||" or ";".
    joiner: str
    # A list in parentheses, whose output goes to the first of `commands` if there is one.
    subshell: list["Pipeline"] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)


def pipelines_of(line: str) -> list[Pipeline]:
    tokens = deque(tokens_of(line))
    pipelines = _list(tokens, may_nest=True)
    if tokens:
        raise ToolError(_MALFORMED)
    return pipelines


def _list(tokens: deque[Token], *, may_nest: bool) -> list[Pipeline]:
    pipelines: list[Pipeline] = []
    joiner = ";"
    while True:
        _skip_line_breaks(tokens)
        if pipelines and joiner == ";" and (not tokens or tokens[0] == ")"):
            return pipelines
        pipelines.append(_pipeline(tokens, joiner, may_nest=may_nest))
        if not (operator := _take(tokens, "&&", "||", ";", "\n")):
            return pipelines
        joiner = ";" if operator == "\n" else operator


def _pipeline(tokens: deque[Token], joiner: str, *, may_nest: bool) -> Pipeline:
    pipeline = Pipeline(joiner)
    if may_nest and _take(tokens, "("):
        pipeline.subshell = _list(tokens, may_nest=False)
        # Only a redirection of its output may follow.
        if not _take(tokens, ")") or _command(tokens) != Command():
            raise ToolError(_MALFORMED)
    else:
        pipeline.commands.append(_command(tokens))
    while _take(tokens, "|", "|&"):
        _skip_line_breaks(tokens)
        pipeline.commands.append(_command(tokens))
    if not all(command.words for command in pipeline.commands):
        raise ToolError("It is more than a list of plain commands.")
    return pipeline


def _command(tokens: deque[Token]) -> Command:
    command = Command()
    while tokens and not isinstance(tokens[0], str):
        token = tokens.popleft()
        if isinstance(token, Word):
            command.words.append(token)
        elif isinstance(token, Redirection):
            _redirect(command, token.operator, tokens.popleft() if tokens else "")
    return command


def _redirect(command: Command, operator: str, target: Token) -> None:
    if not isinstance(target, Word):
        raise ToolError(_MALFORMED)
    if operator == "<" and command.input is None:
        command.input = target
    elif not _WRITES_NOTHING.fullmatch(f"{operator} {target.text}"):
        raise ToolError(f"`{operator} {one_line(target.text)}` may write. Only 2>&1 and >/dev/null are let through.")


def _take(tokens: deque[Token], *operators: str) -> str:
    """Remove and return the next token if it is one of these."""
    return str(tokens.popleft()) if tokens and tokens[0] in operators else ""


def _skip_line_breaks(tokens: deque[Token]) -> None:
    while _take(tokens, "\n"):
        pass
