"""Working as a process that a command runs. Each line of stdout is an object with one key, which says what it is."""

import json
import signal
import sys
from collections.abc import Callable

from supervisor_agents.judge.classifier import SlowCue
from supervisor_proto.runtime.errors import SupervisorError


def tell(kind: str, value: object) -> None:
    print(json.dumps({kind: value}), flush=True)


def run_for_client(work: Callable[[], None]) -> None:
    # Ctrl-C reaches the command too, which speaks for both.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        work()
    except (SupervisorError, SlowCue) as error:
        tell("error", str(error))
        sys.exit(2)
