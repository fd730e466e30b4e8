"""Telling a check that was killed from outside, as by a machine that is short of memory, from one that failed.

Most programs pass a child's death on as their own exit code. Those below exit as they do for a failing test, and only
their output tells. Only SIGKILL is looked for there, since many checks stop a server of their own with SIGTERM.

A test may print anything, so a failure can pass for a kill. That is why each run that is set aside is in a finding.
"""

import re

# For SIGKILL and SIGTERM: a shell's, and those of a Python script that exits with its child's `returncode`.
_EXIT_CODES = (137, 143, 247, 241)
_REPORTS_BY_PROGRAM = {
    "make": r"^g?make(\[\d+\])?: \*\*\* .{1,300} (Killed|Killed: 9|Error 137)$",
    "just": r"^error: [Rr]ecipe .{1,200} by signal 9$",
    "cargo": r"\(signal: 9, SIGKILL: ",
    "go": r"(^|/(compile|link|vet): )signal: killed$",
    "jest": r"terminated by another process: signal=SIGKILL",
    "node --test": r"^ +signal: 'SIGKILL'\n +error: 'test failed'$",
}
_REPORT = re.compile("|".join(_REPORTS_BY_PROGRAM.values()), re.MULTILINE)


def shows_a_kill(exit_code: int, output: str) -> bool:
    return exit_code in _EXIT_CODES or (exit_code != 0 and bool(_REPORT.search(output)))
