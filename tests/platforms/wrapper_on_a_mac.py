"""Runs a lane's wrapper with signals as macOS has them. Its worker exits with 7 once the wrapper is waiting.

There is no sigwaitinfo. And by sigaction(2), a signal that would be ignored is discarded as it is sent, blocked or not.
"""

import _signal
import os
import runpy
import sys
from pathlib import Path

IGNORED_BY_DEFAULT = {_signal.SIGCHLD, _signal.SIGWINCH, _signal.SIGCONT}
real_sigwait = _signal.sigwait


def sigwait(numbers):
    Path("waiting").touch()
    return real_sigwait(numbers - {each for each in IGNORED_BY_DEFAULT if _signal.getsignal(each) == _signal.SIG_DFL})


if __name__ == "__main__":
    _signal.sigwait, sys.platform = sigwait, "darwin"
    del _signal.sigwaitinfo
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    gate, key = os.pipe()
    worker = os.fork()
    if not worker:
        os.read(gate, 2)
        os.execvp("sh", ["sh", "-c", "until [ -e waiting ]; do sleep 0.02; done; exit 7"])
    wrapper = sys.argv[1]
    sys.argv = [wrapper, str(worker), str(key), "run", os.path.abspath("exit.json"), "lock"]
    runpy.run_path(wrapper, run_name="__main__")
