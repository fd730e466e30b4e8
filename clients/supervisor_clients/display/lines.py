"""Styled lines that fit a width, for the REPL and the TUI. All text passes through `visible` on its way in."""

from collections.abc import Iterable, Iterator

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth
from rich.console import Console
from rich.text import Text

from supervisor_clients.display.output import colour_of, diff_colours
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import visible

Line = StyleAndTextTuples

# It lays text out, and never prints.
_CONSOLE = Console()
NARROWEST = 8


def style_of(fg: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """Takes the same words as `say`."""
    return " ".join(word for word, wanted in {f"ansi{fg}": fg, "bold": bold, "dim": dim}.items() if wanted)


def status_style(status: str) -> str:
    return style_of(colour_of(status))


def wrapped(text: str, width: int, style: str = "", *, first: str = "", rest: str = "  ") -> list[Line]:
    """Broken between words, with a margin before the `first` line and another before the `rest`."""
    room = max(width - len(rest), NARROWEST)
    rows = [row for line in _safe(text).split("\n") for row in _between_words(line, room)]
    return [[(style, (rest if number else first) + row)] for number, row in enumerate(rows)]


def prompt_lines(text: str, width: int) -> list[Line]:
    return wrapped(text, width, "bold", first="> ")


def summary_lines(summary: str, width: int) -> list[Line]:
    """What an approval asks about, to the last character. The margin keeps a line from passing for one of ours."""
    return [
        [("dim", "  : " if number else "  | "), (style_of(colour), piece)]
        for line, colour in diff_colours(_safe(summary))
        for number, piece in enumerate(_chopped(line, max(width - 4, NARROWEST)))
    ]


def flowed(items: Iterable[tuple[str, str]], width: int) -> list[Line]:
    """Short styled texts side by side, on as many lines as it takes to show them all."""
    lines: list[Line] = []
    used = width
    for style, text in items:
        if not text:
            continue
        needed = get_cwidth(text := visible(text).replace("\n", " "))
        if used + 3 + needed < width:
            lines[-1] += [("", " · "), (style, text)]
            used += 3 + needed
        else:
            lines.append([("", " "), (style, text)])
            used = 1 + needed
    return lines


def joined(lines: Iterable[Line]) -> StyleAndTextTuples:
    return [fragment for line in lines for fragment in [("", "\n"), *line]][1:]


def _safe(text: str) -> str:
    return visible(text.replace("\r\n", "\n")).expandtabs(4)


def _between_words(line: str, width: int) -> Iterable[str]:
    if len(line) > limits.MARKDOWN_BLOCK_CHARS or len(line) * 2 <= width:
        return _chopped(line, width)
    return [row.plain.rstrip() for row in Text(line).wrap(_CONSOLE, width)]


def _chopped(line: str, width: int) -> Iterator[str]:
    """Measured as prompt-toolkit will measure it, since what overflows a window is not shown."""
    if line.isascii():
        yield from (line[start : start + width] for start in range(0, len(line) or 1, width))
        return
    start = used = 0
    for position, character in enumerate(line):
        if (used := used + get_cwidth(character)) > width:
            yield line[start:position]
            start, used = position, get_cwidth(character)
    yield line[start:]
