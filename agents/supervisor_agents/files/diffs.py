"""A change to a file, as a person is shown it before approving."""

import difflib
import re

_CONTEXT_LINES = 3
# difflib can take time that grows with the square of this.
_MOST_LINES_COMPARED = 4000


def unified_diff(path: str, before: str | None, after: str) -> str:
    """`before` is None for a new file. No changed line is ever left out, however long the diff."""
    old, new = _lines(before or ""), _lines(after)
    # Only the part that differs is compared, with some lines of context around it.
    head = max(0, _common_length(old, new) - _CONTEXT_LINES)
    tail = max(0, _common_length(old[head:][::-1], new[head:][::-1]) - 2 * _CONTEXT_LINES)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _MOST_LINES_COMPARED:
        hunks = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        hunks = list(difflib.unified_diff(old, new, n=_CONTEXT_LINES))[2:]

    name = path.replace("\n", "\\n")
    shown = [f"--- {'/dev/null' if before is None else name}\n+++ {name}\n"]
    for line in hunks:
        if line.startswith("@@"):
            # Count the lines that were cut from the start back in.
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        shown.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(shown).removesuffix("\n")


def _lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at characters that should be seen as part of a line.
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _common_length(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
