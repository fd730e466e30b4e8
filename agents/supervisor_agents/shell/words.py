"""One word of a command, as the shell reads it. Only words whose value is known before they run can be read."""

import re
from dataclasses import dataclass

from supervisor_agents.files.allowed import ToolError
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line

# An exit status is the only variable that is let through, since it holds nothing but digits.
_STATUS = r"(?:\$\?|\$\{PIPESTATUS\[[0-9]\]\})(?!\[)"
# A dollar sign is plain text where nothing that could be expanded follows it, as at the end of a pattern.
_IN_DOUBLE_QUOTES = rf"""[^"\\$`] | \\[^\n] | {_STATUS} | \$(?=["|)/\\ ])"""
_PIECE = re.compile(
    rf"""
      '(?P<single>[^']*)'
    | "(?P<double>(?:{_IN_DOUBLE_QUOTES})*+)"
    | \\(?P<escaped>[^\n])
    | (?P<bare>[^ \t\n'"\\$`;&|<>()]+ | \$\Z)
    | (?P<status>{_STATUS})
    """,
    re.VERBOSE,
)
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\(["\\$`])')
_QUOTED = "\0"
_BRACES = re.compile(r"\{([^{}]*)\}")
# zsh turns =name into the path of that program.
_TILDE_OR_EQUALS = re.compile(r"(^|[=:])~|^=[^=]")


@dataclass(frozen=True)
class Word:
    # Without its quotes.
    text: str
    # The same, with a NUL for each character that was quoted and so means nothing to the shell.
    unquoted: str
    has_exit_status: bool = False

    def __getitem__(self, span: slice) -> "Word":
        return Word(self.text[span], self.unquoted[span])

    def __add__(self, other: "Word") -> "Word":
        return Word(self.text + other.text, self.unquoted + other.unquoted)


def read_word(source: str) -> Word:
    text = unquoted = ""
    has_exit_status = False
    position = 0
    while position < len(source):
        piece = _PIECE.match(source, position)
        if not piece or not piece.lastgroup or source.startswith("#"):
            raise ToolError(f"{one_line(source)} holds a variable, a substitution or other shell syntax.")
        kind, value = piece.lastgroup, piece[piece.lastgroup]
        if kind in ("double", "status") and re.search(_STATUS, value):
            has_exit_status = True
        if kind == "double":
            value = _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", value)
        text += value
        unquoted += value if kind == "bare" else _QUOTED * len(value)
        position = piece.end()
    return Word(text, unquoted, has_exit_status)


def expand_braces(word: Word) -> list[Word]:
    """The words that `a{b,c}` stands for. Any other expansion but a glob is refused."""
    outside = _BRACES.sub("", word.unquoted)
    if "{" in outside or "}" in outside:
        raise ToolError(f"{one_line(word.text)} has braces that are nested or unpaired. Quote them.")
    expanded, position = [Word("", "")], 0
    for braces in _BRACES.finditer(word.unquoted):
        if "," in braces[1]:
            before, choices = word[position : braces.start()], split(word[braces.start(1) : braces.end(1)], ",")
            expanded = [start + before + choice for start in expanded for choice in choices]
            position = braces.end()
        elif ".." in word.text[braces.start() : braces.end()]:
            raise ToolError(f"{one_line(word.text)} holds a range. Write it out.")
        if len(expanded) > limits.BRACE_WORDS:
            raise ToolError(f"{one_line(word.text)} stands for more than {limits.BRACE_WORDS} words.")
    expanded = [start + word[position:] for start in expanded]
    if len(expanded) > 1 and not all(each.text for each in expanded):
        raise ToolError(f"{one_line(word.text)} stands for an empty word, which the shell may drop.")
    if any(_TILDE_OR_EQUALS.search(each.unquoted) for each in expanded):
        raise ToolError(f"The shell would turn {one_line(word.text)} into a path outside the repository.")
    return expanded


def split(word: Word, separator: str) -> list[Word]:
    """At each `separator` that is not quoted."""
    pieces, start = [], 0
    for piece in word.unquoted.split(separator):
        pieces.append(word[start : start + len(piece)])
        start += len(piece) + 1
    return pieces
