"""Telling a check that was killed from outside, as by a machine that is short of memory, from one that failed.

Most programs pass a child's death on as their own exit code. Those below exit as they do for a failing test, and only
their output tells. A test may print anything, but all that a false sign can cost is a run and the grade `proven`.
"""

import re

# A shell's exit codes for SIGKILL and SIGTERM.
_EXIT_CODES = (137, 143)
_REPORTS_BY_PROGRAM = {
    "make": r"^g?make(\[\d+\])?: \*\*\* .* (Killed|Terminated|Error 137|Error 143)(: \d+)?$",
    "just": r"^error: [Rr]ecipe .* terminated .*by signal (9|15)$",
    "cargo": r"\(signal: (9|15), SIG(KILL|TERM): ",
    "go": r"^signal: (killed|terminated)$",
    "jest": r"terminated by another process: signal=SIG(KILL|TERM)",
    "node --test": r"^ +signal: 'SIG(KILL|TERM)'\n +error: 'test failed'$",
}
_REPORT = re.compile("|".join(_REPORTS_BY_PROGRAM.values()), re.MULTILINE)


def shows_a_kill(exit_code: int, output: str) -> bool:
    return exit_code in _EXIT_CODES or (exit_code != 0 and bool(_REPORT.search(output)))
