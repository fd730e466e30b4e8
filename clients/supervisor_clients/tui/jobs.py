"""The list of jobs, and one job's evidence in the words of `job show`."""

from functools import partial

from google.protobuf.json_format import ParseDict
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import UIContent, UIControl
from rich.cells import cell_len, set_cell_size

from supervisor_clients.display.lines import Line, status_style, style_of, wrapped
from supervisor_clients.display.shapes import Json
from supervisor_clients.reports import facts
from supervisor_clients.tui.bridge import Bridge
from supervisor_clients.tui.pager import Block, Pager
from supervisor_proto.runtime.records.job_groups import IN_ORDER
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import spoken
from supervisor_proto.v1.jobs_pb2 import Job

_GROUPS = {group.key: group for group in IN_ORDER}
_NAME_CHARS = 24
_LABEL_CELLS = 12


class JobsView(UIControl):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.is_shown = False
        # None until they have been listed.
        self._jobs: list[Json] | None = None
        self._selected = 0
        # The id of the job whose evidence is shown in place of the list.
        self.opened = ""
        self._evidence: list[Block] = []
        self._pager = Pager(lambda: self._evidence, follows=False)

    async def refresh(self) -> None:
        if opened := self.opened:
            job = ParseDict((await self._bridge.call("job.show", job_id=opened))["record"], Job())
            if opened == self.opened:
                self._evidence = [Block(partial(_field_lines, *field)) for field in facts.fields(job) if field[1]]
            return
        jobs = (await self._bridge.call("job.list"))["jobs"]
        chosen = self._selected_id()
        self._jobs = jobs
        self._selected = next((number for number, job in enumerate(jobs) if job["job_id"] == chosen), 0)

    def open_selected(self) -> None:
        if not self.opened:
            self.opened, self._evidence = self._selected_id(), []
            self._pager.rewind()

    def go_back(self) -> None:
        self.is_shown, self.opened = bool(self.opened), ""

    def move(self, lines: int) -> None:
        if self.opened:
            self._pager.scroll(lines)
        else:
            self._selected = max(0, min(self._selected + lines, len(self._jobs or []) - 1))

    def is_focusable(self) -> bool:
        return True

    def create_content(self, width: int, height: int) -> UIContent:
        if self.opened and self._evidence:
            return self._pager.create_content(width, height)
        if not self._jobs:
            said = "Loading…" if self._jobs is None else "No jobs. Start one with `agent-supervisor run`."
            return UIContent(lambda _: [("", f"  {said}")], 1, show_cursor=False)
        lines, selected_line = self._list_lines(self._jobs, width)
        # Row 0 scrolls the first heading back into view.
        cursor = Point(0, selected_line if self._selected else 0)
        return UIContent(lines.__getitem__, len(lines), cursor_position=cursor, show_cursor=False)

    def _list_lines(self, jobs: list[Json], width: int) -> tuple[list[Line], int]:
        """Also returns which of them is selected."""
        rows = [_cells(job) for job in jobs]
        widths = [max(cell_len(row[column]) for row in rows) + 2 for column in range(len(rows[0]) - 1)]
        widths.append(max(width - sum(widths) - 2, 0))
        lines: list[Line] = []
        selected_line = 0
        for number, (job, row) in enumerate(zip(jobs, rows, strict=True)):
            if not number or job["group"] != jobs[number - 1]["group"]:
                group = _GROUPS[job["group"]]
                lines.append([(style_of(group.colour, bold=True), group.title)])
            text = "".join(set_cell_size(cell, size) for cell, size in zip(row, widths, strict=True))
            if number == self._selected:
                selected_line = len(lines)
            lines.append([("reverse", f"> {text}") if number == self._selected else ("", f"  {text}")])
        return lines, selected_line

    def _selected_id(self) -> str:
        return str(self._jobs[self._selected]["job_id"]) if self._jobs else ""


def _cells(job: Json) -> list[str]:
    git = job["git"]
    size = f"+{git['insertions']:,} -{git['deletions']:,}" if git["changed"] else ""
    where = f" on {one_line(job['host'])}" if job["cluster"] and job["host"] else ""
    return [one_line(job["name"], _NAME_CHARS), spoken(job["status"]) + where, size, one_line(job["prompt"], 200)]


def _field_lines(label: str, value: str, width: int) -> list[Line]:
    margin = " " * _LABEL_CELLS
    first, *rest = wrapped(value, width, status_style(value), rest=margin)
    return [[("dim", label.ljust(_LABEL_CELLS)), *first], *rest]
