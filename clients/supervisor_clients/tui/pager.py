"""Scrolling text. Only the blocks in view are laid out, so a long conversation opens and resizes at once."""

from collections.abc import Callable, Sequence

from prompt_toolkit.layout import UIContent, UIControl

from supervisor_clients.display.lines import Line

# A block's number, and a line of it.
Position = tuple[int, int]


class Block:
    def __init__(self, lay_out: Callable[[int], list[Line]]) -> None:
        self._lay_out = lay_out
        self._width = 0
        self._lines: list[Line] = []

    def lines(self, width: int) -> list[Line]:
        if width != self._width:
            self._width, self._lines = width, self._lay_out(width)
        return self._lines


class Pager(UIControl):
    def __init__(self, blocks: Callable[[], Sequence[Block]], *, follows: bool) -> None:
        """One that `follows` stays at the end as it grows, unless it has been scrolled up."""
        self._blocks, self._follows = blocks, follows
        self._top: Position | None = None
        self._width = self.height = 1
        self.rewind()

    def rewind(self) -> None:
        self._top = None if self._follows else (0, 0)

    def scroll(self, lines: int) -> None:
        last_page = self._last_page()
        top = min(self._moved(min(self._top or last_page, last_page), lines), last_page)
        self._top = None if self._follows and top == last_page else top

    def preferred_height(self, width: int, max_available_height: int, *_: object) -> int | None:
        return None if self._follows else sum(len(block.lines(width)) for block in self._blocks())

    def create_content(self, width: int, height: int) -> UIContent:
        self._width, self.height = width, height
        last_page = self._last_page()
        top = number, line = min(self._top or last_page, last_page)
        shown: list[Line] = []
        for block in self._blocks()[number:]:
            shown += block.lines(width)[line : line + height - len(shown)]
            line = 0
            if len(shown) == height:
                break
        if top < last_page and shown:
            shown[-1] = [("reverse", " more below: ↓ or PgDn ")]
        return UIContent(shown.__getitem__, len(shown), show_cursor=False)

    def _last_page(self) -> Position:
        return self._moved((len(self._blocks()), 0), -self.height)

    def _moved(self, start: Position, lines: int) -> Position:
        blocks, number, line = self._blocks(), start[0], start[1] + lines
        while line < 0 and number > 0:
            number -= 1
            line += len(blocks[number].lines(self._width))
        while number < len(blocks) - 1 and line >= (length := len(blocks[number].lines(self._width))):
            number, line = number + 1, line - length
        return number, max(line, 0)
