"""Printing records: tables, fields, diffs, and the colour of each status."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from supervisor_proto.runtime.terminal.command_line import complain, print_json, say
from supervisor_proto.runtime.text import visible

__all__ = ["complain", "print_json", "say"]

# With less room than this beside the other columns, the last goes below them.
_NARROWEST_WRAP = 30

# Colour only repeats what the word already says.
_COLOURS = {
    **dict.fromkeys(["completed", "succeeded", "allowed", "resolved_applied"], "green"),
    **dict.fromkeys(["failed", "denied"], "red"),
    **dict.fromkeys(["outcome_unknown", "awaiting_approval", "pending", "interrupted"], "yellow"),
    **dict.fromkeys(["running", "dispatched", "queued", "QUEUED"], "cyan"),
    **dict.fromkeys(["DONE", "verified", "merged", "proven", "VERIFIED", "MERGED"], "green"),
    **dict.fromkeys(["FAILED", "DIED", "CORRUPT", "OVER_BUDGET", "over_budget", "suspect"], "red"),
    **dict.fromkeys(["STALLED", "ORPHAN", "WAITING_INPUT", "QUIET", "UNVERIFIED"], "yellow"),
    **dict.fromkeys(["needs_you", "unverified", "paused", "PAUSED"], "yellow"),
    **dict.fromkeys(["RUNNING", "WORKING_TOOL"], "cyan"),
}


def colour_of(status: str) -> str | None:
    return _COLOURS.get(status.replace(" ", "_"))


def print_table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], *, if_empty: str, wrap: bool = False, height: int = 0
) -> None:
    """The last column gives way when the terminal is narrow: it is cut, or wrapped. In a pipe nothing is.

    Rows past `height` lines are only counted.
    """
    if not rows:
        say(if_empty, err=True, dim=True)
        return
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    cells = [[visible(cell).replace("\n", " ") for cell in row] for row in [[h.upper() for h in headers], *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    margin, used = sum(widths[:-1]) + 2 * len(widths[:-1]), 0
    for number, row in enumerate(cells):
        line = Text(style="dim" if number == 0 else "")
        for cell, width in zip(row, widths, strict=True):
            line.append(cell, colour_of(cell)).append(" " * (width - cell_len(cell) + 2))
        line.rstrip()
        lines = [line]
        if console.is_terminal and not wrap:
            line.truncate(max(console.width, margin + 12), overflow="ellipsis")
        elif console.is_terminal and number and line.cell_len > console.width:
            line.right_crop(len(row[-1].rstrip()))
            indent = margin if console.width - margin >= _NARROWEST_WRAP else 2
            parts = Text(row[-1]).wrap(console, max(console.width - indent, 1))
            if indent == margin:
                line.append(parts.pop(0))
            lines += [Text(" " * indent) + part for part in parts]
        used += sum(math.ceil(each.cell_len / console.width) for each in lines)
        if height and used >= height and number:
            say(f"and {len(cells) - number} more", dim=True)
            return
        for each in lines:
            each.rstrip()
            console.print(each)


def print_sparse_table(
    rows: Sequence[Mapping[str, str]], *, if_empty: str, wrap: bool = False, height: int = 0
) -> None:
    """Rows by header. A column that is empty in all of them is left out."""
    headers = [header for header in (rows[0] if rows else []) if any(row[header] for row in rows)]
    cells = [[row[header] for header in headers] for row in rows]
    print_table(headers, cells, if_empty=if_empty, wrap=wrap, height=height)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Labelled values, leaving out the empty ones."""
    shown = [(label, value) for label, value in fields if value]
    width = max(len(label) for label, _ in shown) + 2
    for label, value in shown:
        say(label.ljust(width), nl=False, dim=True)
        say(value.replace("\n", "\n" + " " * width), fg=colour_of(value))


def print_summary(summary: str, *, err: bool = False) -> None:
    """What an approval asks about. Every line has a margin, so that none can pass for a line of ours."""
    for line, colour in diff_colours(summary):
        say("  | ", err=err, nl=False, dim=True)
        say(line, err=err, fg=colour)


def diff_colours(summary: str) -> list[tuple[str, str | None]]:
    """Each line, with its colour if the whole is a diff."""
    colours = {"+": "green", "-": "red", "@": "cyan"} if "\n+++ " in summary else {}
    return [(line, colours.get(line[:1])) for line in summary.split("\n")]


def clock_time(at_ms: int) -> str:
    if not at_ms:
        return ""
    moment = datetime.fromtimestamp(at_ms / 1000)
    return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().date() else "%Y-%m-%d %H:%M")


def short(identifier: str) -> str:
    return identifier[:8]
