"""Named places at which a process can be told to die, so that tests reach both sides of a commit.

The variable lists names, with commas between. `name@3` dies the third time that the place is reached.
"""

import os
import signal
import sys

VARIABLE = "AGENT_SUPERVISOR_CRASH_AT"
_PASSES_LEFT = {
    name: int(nth) if nth.isdecimal() else 1
    for name, _, nth in (each.partition("@") for each in os.environ.get(VARIABLE, "").split(",") if each)
}
IS_ARMED = bool(_PASSES_LEFT)


def crash_point(name: str) -> None:
    if name in _PASSES_LEFT:
        _PASSES_LEFT[name] -= 1
        if _PASSES_LEFT[name] <= 0:
            print(f"dying at the crash point {name}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
