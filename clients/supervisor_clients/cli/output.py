"""Printing records: tables, fields, diffs, and the colour of each status."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from supervisor_proto.runtime.command_line import complain, print_json, say
from supervisor_proto.runtime.text import visible

__all__ = ["complain", "print_json", "say"]

# Colour only repeats what the word already says.
_COLOURS = {
    **dict.fromkeys(["completed", "succeeded", "allowed", "resolved_applied"], "green"),
    **dict.fromkeys(["failed", "denied"], "red"),
    **dict.fromkeys(["outcome_unknown", "awaiting_approval", "pending", "interrupted"], "yellow"),
    **dict.fromkeys(["running", "dispatched", "queued"], "cyan"),
    **dict.fromkeys(["DONE", "verified", "merged"], "green"),
    **dict.fromkeys(["FAILED", "DIED", "CORRUPT", "over_budget"], "red"),
    **dict.fromkeys(["STALLED", "ORPHAN", "WAITING_INPUT", "QUIET", "needs_you", "unverified", "paused"], "yellow"),
    **dict.fromkeys(["RUNNING", "WORKING_TOOL"], "cyan"),
}


def colour_of(status: str) -> str | None:
    return _COLOURS.get(status)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], *, if_empty: str) -> None:
    """The last column gives way when the terminal is narrow. In a pipe nothing is cut."""
    if not rows:
        say(if_empty, err=True, dim=True)
        return
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    cells = [[visible(cell).replace("\n", " ") for cell in row] for row in [[h.upper() for h in headers], *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = Text(style="dim" if number == 0 else "")
        for cell, width in zip(row, widths, strict=True):
            line.append(cell, colour_of(cell)).append(" " * (width - cell_len(cell) + 2))
        line.rstrip()
        if console.is_terminal:
            line.truncate(max(console.width, sum(widths[:-1]) + 2 * len(widths) + 10), overflow="ellipsis")
        console.print(line)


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
