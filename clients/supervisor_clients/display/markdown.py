"""An agent's Markdown as styled lines, whole or as it streams."""

import html
import re
from collections import Counter
from functools import cache, lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich import markdown
from rich.color import ColorType
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from supervisor_clients.display.lines import NARROWEST, Line, wrapped
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import visible

# Our own lines start at the edge, so that no line of an agent's can pass for one.
_MARGIN = "  "
_GROWTH = 1.25
# HTML and link definitions would be parsed and then never shown, and an image would lose its address.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])
_CONSOLE = Console(theme=Theme({"markdown.code": "cyan", "markdown.code_block": "none"}))
_COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan"]
_ANSI_NAMES = [*_COLOURS, "gray", *(f"bright{name}" for name in _COLOURS), "white"]
# From a coding agent, __init__.py, 2*3*4 and src/*/tests/*.py are not emphasis.
_CODE_MARKS = re.compile(r"_+|(?<=[A-Za-z0-9])\*+(?=[A-Za-z0-9])|(?<=/)\*+(?=/|\.\w)")
_FENCE_LANGUAGE = re.compile(r"(```|~~~) *[\w+#.:/-]+")


def _keep_code_marks(state: StateInline, silent: bool) -> bool:
    if not (marks := _CODE_MARKS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += marks[0]
    state.pos = marks.end()
    return True


_PARSER.inline.ruler.before("emphasis", "code_marks", _keep_code_marks)


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        # Agents mean their line breaks.
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"


# The block that is arriving is drawn again at every key.
@lru_cache(maxsize=1)
def markdown_lines(text: str, width: int) -> list[Line]:
    text = visible(text.replace("\r\n", "\n"))
    if len(text) <= limits.MARKDOWN_BLOCK_CHARS and _shows_all(lines := _rendered(text, width), text):
        return lines
    return wrapped(text.strip("\n"), width, first=_MARGIN, rest=_MARGIN)


def _shows_all(lines: list[Line], text: str) -> bool:
    """Rendering drops a row's extra cells, and whatever is nested too deep or has no room."""
    written = html.unescape(_FENCE_LANGUAGE.sub("", text))
    shown = "".join(fragment[1] for line in lines for fragment in line)
    return Counter(filter(str.isalpha, written)) <= Counter(shown)


def _rendered(text: str, width: int) -> list[Line]:
    options = _CONSOLE.options.update(width=max(width - len(_MARGIN) - 1, NARROWEST))
    # Made visible again, since an entity or a link can decode to a control character.
    lines = [
        _without_padding([(_style(segment.style), visible(segment.text)) for segment in segments])
        for segments in _CONSOLE.render_lines(_Markdown(text), options, pad=False)
    ]
    filled = [number for number, line in enumerate(lines) if line]
    return [[("", _MARGIN), *line] for line in lines[filled[0] : filled[-1] + 1]] if filled else []


class MarkdownStream:
    """Cuts arriving text into blocks that no later text can change, so that each is laid out only once."""

    def __init__(self) -> None:
        self.unfinished = ""
        self._parsed_chars = 0

    def feed(self, text: str) -> str:
        """The blocks that this text finishes, if any."""
        # The parser would count a lone carriage return as a line.
        self.unfinished += text.replace("\r", "")
        if len(self.unfinished) > limits.MARKDOWN_BLOCK_CHARS:
            return self._cut_short()
        # Parsing a long block again at each of its lines would take quadratic time.
        has_grown = len(self.unfinished) > self._parsed_chars * _GROWTH
        return self._cut_at_last_block()[0] if "\n" in text and has_grown else ""

    def finish(self) -> str:
        rest, self.unfinished, self._parsed_chars = self.unfinished, "", 0
        return rest

    def _cut_at_last_block(self) -> tuple[str, str]:
        """Also gives the opening line of the last block, if that is a code fence that is still open."""
        lines = self.unfinished.split("\n")
        blocks = [token for token in _PARSER.parse("\n".join([*lines[:-1], ""])) if token.level == 0 and token.map]
        if not blocks or not blocks[-1].map:
            return "", ""
        last, (start, end) = blocks[-1], blocks[-1].map
        self.unfinished = "\n".join(lines[start:])
        self._parsed_chars = len(self.unfinished)
        is_open_fence = last.type == "fence" and last.content.count("\n") == end - start - 1
        return "\n".join(lines[:start]), lines[start] + "\n" if is_open_fence else ""

    def _cut_short(self) -> str:
        finished, fence = self._cut_at_last_block()
        if len(self.unfinished) <= limits.MARKDOWN_BLOCK_CHARS:
            return finished
        long, _, rest = self.unfinished.rpartition("\n")
        if len(rest) > limits.MARKDOWN_BLOCK_CHARS // 2:
            long, rest = self.unfinished, ""
        self.unfinished, self._parsed_chars = fence + rest, 0
        return f"{finished}\n{long}"


def _without_padding(line: Line) -> Line:
    while line and not line[-1][1].strip():
        line.pop()
    return [*line[:-1], (line[-1][0], line[-1][1].rstrip())] if line else []


@cache
def _style(style: Style | None) -> str:
    """Only the terminal's own colours, which suit its theme."""
    if not style:
        return ""
    words = [word for word in ("bold", "dim", "italic", "underline", "strike") if getattr(style, word)]
    if style.color and style.color.type == ColorType.STANDARD and style.color.number is not None:
        words.append(f"ansi{_ANSI_NAMES[style.color.number]}")
    return " ".join(words)
