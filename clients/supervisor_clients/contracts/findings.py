"""What a check found."""

import difflib
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str
    # "skipped" means that the rule was not put to the test, and `detail` says why.
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""
    diff: str = ""


def judged(name: str, flaw: str, diff: str = "") -> Finding:
    return Finding(name, "failed" if flaw else "passed", flaw, diff)


def diff_of(before: str, after: str, before_name: str, after_name: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), before_name, after_name, lineterm="")
    return "\n".join(lines)
