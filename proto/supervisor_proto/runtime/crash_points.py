"""Named places at which a process can be told to die, so that tests reach both sides of a commit."""

import os
import signal

VARIABLE = "AGENT_SUPERVISOR_CRASH_AT"
_ARMED = os.environ.get(VARIABLE, "").split(",")


def crash_point(name: str) -> None:
    if name in _ARMED:
        os.kill(os.getpid(), signal.SIGKILL)
