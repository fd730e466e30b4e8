"""Running the judge's own code, which a client may not import, as a process."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any

from supervisor_clients.display.output import say
from supervisor_proto.runtime.errors import InvalidArgument, ServiceLost


def results_of(module: str, args: Sequence[str], stdin: IO[bytes], *, activity: str = "") -> Iterator[Any]:
    """Its warnings and progress are shown on the way, and its refusal is raised."""
    argv = [sys.executable, "-P", "-m", f"supervisor_agents.judge.{module}", *args]
    with subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE) as process, ExitStack() as stack:
        assert process.stdout
        stack.callback(process.kill)
        bar = _Bar(activity, stack)
        for line in process.stdout:
            match json.loads(line):
                case {"result": result}:
                    bar.end()
                    yield result
                case {"progress": [done, total]}:
                    bar.show(done, total)
                case {"warning": warning}:
                    say(f"warning: {warning}", err=True, fg="yellow")
                case {"error": message}:
                    raise InvalidArgument(message)
        if code := process.wait():
            raise ServiceLost(f"The judge ended with code {code} before it had finished. Try again.")


def share(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"


class _Bar:
    """On stderr, if that is a terminal."""

    def __init__(self, activity: str, stack: ExitStack) -> None:
        self._activity = activity
        self._progress: Any = None
        stack.callback(self.end)

    def show(self, done: int, total: int) -> None:
        if not self._progress and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            self._progress = Progress(console=Console(stderr=True), transient=True)
            self._progress.add_task(self._activity, total=total)
            self._progress.start()
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=done)

    def end(self) -> None:
        if self._progress:
            self._progress.stop()
