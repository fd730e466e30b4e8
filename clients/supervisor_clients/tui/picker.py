"""The list of sessions."""

from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import UIContent, UIControl
from rich.cells import cell_len, set_cell_size

from supervisor_clients.display.lines import Line, status_style
from supervisor_clients.display.shapes import Json
from supervisor_clients.tui.state import TuiState
from supervisor_proto.runtime.text import one_line

_HEADERS = ["SESSION", "AGENT", "LAST TURN", "FIRST PROMPT"]
_COLUMN_CELLS = 24


class Picker(UIControl):
    def __init__(self, state: TuiState) -> None:
        self._state = state

    def is_focusable(self) -> bool:
        return True

    def create_content(self, width: int, height: int) -> UIContent:
        state = self._state
        rows = [_HEADERS, *(self._row(session) for session in state.sessions or [])]
        widths = [max(cell_len(row[column]) for row in rows) + 2 for column in range(len(_HEADERS) - 1)]
        widths.append(max(width - sum(widths) - 2, 0))
        lines: list[Line] = []
        for number, row in enumerate(rows, -1):
            is_selected = number == state.selected
            style = "reverse" if is_selected else "dim" if row is _HEADERS else ""
            cells: Line = [
                (style or status_style(cell), set_cell_size(cell, size)) for cell, size in zip(row, widths, strict=True)
            ]
            lines.append([(style, "> " if is_selected else "  "), *cells])
        if not state.sessions:
            lines = [[], [("", "  Loading…" if state.sessions is None else "  No sessions yet. Press n to start one.")]]
        # Row 0 scrolls the headers back into view.
        cursor = Point(0, state.selected and state.selected + 1)
        return UIContent(lines.__getitem__, len(lines), cursor_position=cursor, show_cursor=False)

    def _row(self, session: Json) -> list[str]:
        transcript = self._state.transcripts.get(session["session_id"])
        status = "awaiting_approval" if transcript and transcript.question else session["status"] or ""
        names = [one_line(text, _COLUMN_CELLS) for text in (session["session_id"], session["agent"]["name"], status)]
        return [*names, one_line(session["title"])]
