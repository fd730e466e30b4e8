"""A command line as a flat list of words and operators.

The parser says what each piece of the line is. But it forgives what the shell does not: it skips an escaped space,
splits a word at an escaped line break, and can join two lines into one command. So each of its words is read again by
the shell's own rules, and nothing but blanks may lie between them. Where the two readings differ, the line is refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell import syntax
from supervisor_agents.shell.words import Word, read_word
from supervisor_proto.runtime.text import one_line

_GROUPS = {"program", "list", "pipeline", "subshell", "redirected_statement"}
# The parser gives `[ -f name ]` a grammar of its own. To the shell it is a command like any other.
_COMMANDS = {"command", "test_command", "unary_expression", "binary_expression"}
_OPERATORS = {";", "&&", "||", "|", "|&", "(", ")"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_UNCLEAR = "It is written in a way that shells may read differently. Write it more plainly."


@dataclass(frozen=True)
class Redirection:
    # Such as `2>&`. Its target is the word that follows.
    operator: str


# A string is an operator, or a line break.
Token = Word | Redirection | str


@dataclass
class _Span:
    # "word", "operator", "redirection" or "comment".
    kind: str
    start: int
    end: int


def tokens_of(line: str) -> list[Token]:
    if _CONTROL_CHARACTER.search(line):
        raise ToolError("It holds a control character.")
    tree, source = syntax.parse(line), line.encode()
    if tree.has_error:
        raise ToolError("It could not be parsed as a shell command.")
    tokens: list[Token] = []
    previous = _Span("operator", 0, 0)
    for span in _joined(_spans(tree)):
        gap = source[previous.end : span.start].decode()
        # Glued to a word, `#` starts no comment and `2>` has no descriptor.
        if not gap and previous.kind == "word" and span.kind != "operator":
            raise ToolError(_UNCLEAR)
        tokens += _line_breaks(gap)
        text = source[span.start : span.end].decode()
        if span.kind == "word":
            tokens.append(read_word(text))
        elif span.kind == "redirection":
            tokens.append(Redirection(text))
        elif span.kind == "operator":
            tokens.append(text)
        previous = span
    return tokens + _line_breaks(source[previous.end :].decode())


def _line_breaks(gap: str) -> list[Token]:
    blanks = gap.replace("\\\n", "")
    # An escaped line break by itself does not end a word.
    if blanks.strip(" \t\n") or (gap and not blanks):
        raise ToolError(_UNCLEAR)
    return ["\n"] if "\n" in blanks else []


def _spans(tree: Node) -> Iterator[_Span]:
    waiting = [(tree, "program")]
    while waiting:
        node, parent = waiting.pop()
        if node.type in _GROUPS | _COMMANDS or node.type == "file_redirect":
            waiting += [(child, node.type) for child in reversed(node.children)]
        else:
            yield _Span(_kind_of(node, parent), node.start_byte, node.end_byte)


def _kind_of(node: Node, parent: str) -> str:
    if node.type == "comment":
        return "comment"
    if parent == "file_redirect" and (node.type == "file_descriptor" or not node.is_named):
        return "redirection"
    if parent not in _GROUPS:
        return "word"
    if node.type in _OPERATORS:
        return "operator"
    raise ToolError(f"`{one_line(syntax.text_of(node), 40)}` is more than a plain command.")


def _joined(spans: Iterator[_Span]) -> list[_Span]:
    """The parser gives some words in several pieces, and a redirection apart from its descriptor."""
    joined: list[_Span] = []
    for span in spans:
        last = joined[-1] if joined else None
        if last and last.end == span.start and last.kind == span.kind and span.kind in ("word", "redirection"):
            last.end = span.end
        else:
            joined.append(span)
    return joined
