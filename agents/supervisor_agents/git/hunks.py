"""Taking one party's lines out of a file that two have changed, and telling whether a file holds a change.

A three-way merge gives up when two changes merely touch. These work on hunks with no context, so they do not.
"""

import io
import re
from typing import NamedTuple

from supervisor_agents.git.runner import Git

_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Hunk(NamedTuple):
    """Lines `start` to `end` of the old file, counted from 0, become `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]

    def line_by_line(self) -> list["Hunk"]:
        """One hunk for each line, if it replaces as many lines as it has. Otherwise the hunk itself."""
        if self.end - self.start != len(self.lines):
            return [self]
        return [Hunk(number, number + 1, (line,)) for number, line in enumerate(self.lines, self.start)]

    def overlaps(self, other: "Hunk") -> bool:
        same_place = (self.start, self.end) == (other.start, other.end)
        return same_place or (self.start < other.end and other.start < self.end)


def hunks_between(git: Git, old_blob: str, new_blob: str) -> list[Hunk] | None:
    """None if either is binary, or is no longer in the repository."""
    flags = ("--unified=0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv", "--histogram")
    headers = _HEADER.findall(git.run("diff", *flags, old_blob, new_blob).stdout)
    if not headers:
        return [] if old_blob == new_blob else None
    new_lines = _lines_of(git, new_blob)
    hunks = []
    for old_line, old_count, new_line, new_count in headers:
        new_start, new_end = _span(new_line, new_count)
        hunks.append(Hunk(*_span(old_line, old_count), tuple(new_lines[new_start:new_end])))
    return hunks


def without_change(git: Git, blob: str, *, before: str, after: str) -> str:
    """`blob` was edited from `after`. Returns it with the change from `before` to `after` undone, as a new blob.

    Where the edit rewrote the same lines, the edit stands.
    """
    undoing, edits = hunks_between(git, after, before), hunks_between(git, after, blob)
    if undoing is None or edits is None:
        return blob
    undoing = [line for hunk in undoing for line in hunk.line_by_line()]
    undoing = [hunk for hunk in undoing if not any(map(hunk.overlaps, edits))]
    lines = _lines_of(git, after)
    for hunk in sorted([*undoing, *edits], reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    # A last line with no ending may no longer be the last.
    ended = [line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]]
    return git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=b"".join([*ended, *lines[-1:]]))


def has_change(git: Git, blob: str, *, before: str, after: str) -> bool:
    """Whether `blob` holds the change from `before` to `after`, among others."""
    wanted, present = hunks_between(git, before, after), hunks_between(git, before, blob)
    return wanted is not None and present is not None and set(wanted) <= set(present)


def _span(line: bytes, count: bytes) -> tuple[int, int]:
    length = int(count or 1)
    # An empty span is given by the line before it.
    start = int(line) - 1 if length else int(line)
    return start, start + length


def _lines_of(git: Git, blob: str) -> list[bytes]:
    return io.BytesIO(git.output("cat-file", "blob", blob)).readlines()
