"""Matching a test's name in its source with what a runner prints for it."""

import re

# Where a runner puts each case's values into a name.
_PLACEHOLDER = re.compile(r"%\w|\$\{[^}]*\}|\$\w+")


def is_named_in(name: str, text: str) -> bool:
    pieces = _PLACEHOLDER.split(name)
    if not any(piece.strip() for piece in pieces):
        return False
    pattern = "[^\n]{0,200}?".join(map(re.escape, pieces))
    return bool(re.search(rf"(?<!\w){pattern}(?!\w)", text))


def without_case(reported_name: str) -> str:
    """The name that all cases of a parametrized test share."""
    return reported_name.partition("[")[0] or reported_name
