"""One order on one screen. It holds no state of its own: every key is a call to the trader."""

import asyncio
import textwrap
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from prompt_toolkit import Application
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import Dimension, FormattedTextControl, HSplit, Layout, UIContent, UIControl, VSplit, Window
from prompt_toolkit.widgets import Frame
from rich.cells import cell_len, chop_cells

from paper_trader import rules
from paper_trader.cli.panes import PANES, STATUS_COLOURS, Row, status_word, terms
from paper_trader.client import Trader
from paper_trader.v1.trader_pb2 import FAULT_CRASH_AFTER_ACCEPT, FAULT_LOST_RESPONSE, Order, OrderStatus
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.text import visible

_REFRESH_S = 1


class _Action(NamedTuple):
    key: str
    label: str
    leads_to: OrderStatus.ValueType
    call: Callable[[Trader, str], Order]


_ACTIONS = [
    _Action("a", "approve", rules.APPROVED, partial(Trader.decide, allow=True)),
    _Action("d", "deny", rules.DENIED, partial(Trader.decide, allow=False)),
    _Action("s", "send", rules.DISPATCHED, Trader.dispatch),
    _Action("c", "send, crash", rules.DISPATCHED, partial(Trader.dispatch, inject=FAULT_CRASH_AFTER_ACCEPT)),
    _Action("l", "send, lose response", rules.DISPATCHED, partial(Trader.dispatch, inject=FAULT_LOST_RESPONSE)),
    _Action("r", "reconcile", rules.COMMITTED, Trader.reconcile),
]


class _Pane(UIControl):
    """Rows wrapped to the pane's width, with a last line that says when there are more."""

    def __init__(self, rows: Callable[[], list[Row]]) -> None:
        self._rows = rows
        self.top = 0

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._rows()
        margin = max(len(row.label) for row in rows) + 1
        room = max(width - margin - 1, 2)
        lines: list[StyleAndTextTuples] = []
        for row in rows:
            # textwrap counts characters, and some are two cells wide.
            pieces = [piece for line in textwrap.wrap(row.text, room) for piece in chop_cells(line, room)]
            for number, piece in enumerate(pieces):
                label = "" if number else row.label
                lines.append([("bold", f" {label:<{margin}}"), (f"ansi{row.colour}" if row.colour else "", piece)])
        self.top = max(0, min(self.top, len(lines) - height))
        shown = lines[self.top : self.top + height]
        if shown and (hidden := len(lines) - self.top - height) > 0:
            shown[-1] = [("reverse", f" {hidden + 1} more: Tab here, then ↓ ")]
        return UIContent(shown.__getitem__, len(shown), show_cursor=False)


class OrderScreen:
    def __init__(self, trader: Trader, order: Order) -> None:
        self._trader, self._order = trader, order
        self._notice: tuple[str, str] | None = None
        # Calls take turns, so keys act in the order typed and an old answer never replaces a newer one.
        self._turn = asyncio.Lock()
        self._panes = [_Pane(partial(self._rows, title)) for title in PANES]
        self._selected = 0
        self._app: Application[None] = Application(self._layout(), key_bindings=self._keys(), full_screen=True)

    def run(self) -> None:
        self._app.run(pre_run=self._start_following)

    def _layout(self) -> Layout:
        def frame(index: int, title: str) -> Frame:
            body = Window(self._panes[index])
            return Frame(
                body,
                lambda: [("reverse" if index == self._selected else "bold", title)],
                width=Dimension(preferred=1),
            )

        def text(source: Callable[[], StyleAndTextTuples]) -> Window:
            return Window(FormattedTextControl(source, show_cursor=False), wrap_lines=True, dont_extend_height=True)

        frames = [frame(index, title) for index, title in enumerate(PANES)]
        grid = [VSplit(pair, height=Dimension(preferred=1)) for pair in (frames[:2], frames[2:])]
        return Layout(HSplit([text(self._heading), *grid, text(self._message), text(self._key_help)]))

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        for action in _ACTIONS:
            keys.add(action.key)(partial(self._on_action, action))
        for key, step in {"tab": 1, "s-tab": -1}.items():
            keys.add(key)(partial(self._on_select, step))
        for key, step in {"down": 1, "up": -1, "pagedown": 5, "pageup": -5}.items():
            keys.add(key)(partial(self._on_scroll, step))
        keys.add("q")(self._on_quit)
        keys.add("c-c")(lambda event: event.app.exit(exception=KeyboardInterrupt))
        return keys

    def _rows(self, title: str) -> list[Row]:
        return PANES[title](self._order)

    def _heading(self) -> StyleAndTextTuples:
        order = self._order
        title = ("bold", f" Paper order {order.order_id[:8]}  {terms(order.claim)}  ")
        return self._flowed([title, (f"reverse ansi{STATUS_COLOURS[order.status]}", f" {status_word(order)} ")])

    def _message(self) -> StyleAndTextTuples:
        style, text = self._notice or ("", rules.NEXT_STEP[self._order.status])
        return self._flowed([(style, f" {word}") for word in visible(text).split()])

    def _key_help(self) -> StyleAndTextTuples:
        open_to = rules.TRANSITIONS.get(self._order.status, set())
        keys = [
            ("bold" if action.leads_to in open_to else "ansibrightblack", f" [{action.key}] {action.label} ")
            for action in _ACTIONS
        ]
        return self._flowed([*keys, ("", " [Tab] next pane "), ("", " [↑↓] scroll "), ("", " [q] quit")])

    def _flowed(self, pieces: list[tuple[str, str]]) -> StyleAndTextTuples:
        """Lines break between pieces, never in one."""
        flowed: StyleAndTextTuples = []
        width, used = self._app.output.get_size().columns, 0
        for style, text in pieces:
            if used and used + cell_len(text) > width:
                flowed.append(("", "\n"))
                used = 0
            flowed.append((style, text))
            used += cell_len(text)
        return flowed

    def _on_select(self, step: int, _: KeyPressEvent) -> None:
        self._selected = (self._selected + step) % len(self._panes)

    def _on_scroll(self, step: int, _: KeyPressEvent) -> None:
        self._panes[self._selected].top += step

    def _on_action(self, action: _Action, _: KeyPressEvent) -> None:
        self._app.create_background_task(self._call(action.call, doing=action.label))

    def _on_quit(self, _: KeyPressEvent) -> None:
        async def after_earlier_keys() -> None:
            async with self._turn:
                if not self._app.is_done:
                    self._app.exit()

        self._app.create_background_task(after_earlier_keys())

    def _start_following(self) -> None:
        async def follow() -> None:
            while True:
                await asyncio.sleep(_REFRESH_S)
                await self._call(Trader.get)

        self._app.create_background_task(follow())

    async def _call(self, call: Callable[[Trader, str], Order], doing: str = "") -> None:
        async with self._turn:
            if doing:
                self._notice = ("italic", f"Working: {doing}")
                self._app.invalidate()
            try:
                order = await asyncio.to_thread(call, self._trader, self._order.order_id)
            except SupervisorError as error:
                self._notice = ("ansired", str(error))
            else:
                if doing or order.status != self._order.status:
                    self._notice = None
                # The check that this screen opened with may be newer than the stored one.
                order.source.CopyFrom(self._order.source)
                self._order = order
            self._app.invalidate()
