"""Running as a child process of `judge` or `train`, whose client may not import this package.

Each line of stdout is a JSON object with one key: `result`, `progress`, `warning` or `error`.
"""

import json
import signal
import sys
from collections.abc import Callable

from supervisor_agents.judge.classifier import SlowCue
from supervisor_proto.runtime.errors import SupervisorError


def emit(kind: str, value: object) -> None:
    print(json.dumps({kind: value}), flush=True)


def run_for_client(work: Callable[[], None]) -> None:
    # Die quietly on Ctrl-C or a closed pipe. The parent gets the same signal, and reports it.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        work()
    except (SupervisorError, SlowCue) as error:
        emit("error", str(error))
        sys.exit(2)
