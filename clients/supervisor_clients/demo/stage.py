"""Surroundings for the demo and the self-test: a scratch repository, a state file, and the scripted model."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

import click

from supervisor_clients.display.output import say
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.system import identity
from supervisor_proto.v1.common_pb2 import ProcessIdentity

_PATIENCE_S = 60


class Stage:
    def __init__(self, *, is_shown: bool = True) -> None:
        """Unless it is shown, commands and their output go to `transcript`."""
        self._is_shown = is_shown

    def __enter__(self) -> Self:
        if not shutil.which("git"):
            raise click.ClickException("This needs git. Install it, and try again.")
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="agent-supervisor-demo-")))
            self.root, self.transcript = self.folder / "project", self.folder / "transcript"
            self.root.mkdir()
            self.client = cleanup.enter_context(Client(self.folder / "state.db"))
            cleanup.callback(self.client.stop_kernel)
            self.variables = {
                name: os.environ[name] for name in ("PATH", "TERM", "LANG", "NO_COLOR") if name in os.environ
            }
            # The script has no verdicts in it.
            self.variables["AGENT_SUPERVISOR_JUDGE"] = "offline"
            self.variables |= {"HOME": str(self.folder), "AGENT_SUPERVISOR_STATE": str(self.client.paths.database)}
            # So that `python` in a check is this one, whatever the user has.
            (self.folder / "bin").mkdir()
            (self.folder / "bin" / "python").symlink_to(sys.executable)
            self.variables["PATH"] = os.pathsep.join([str(self.folder / "bin"), os.environ.get("PATH", os.defpath)])
            self.git("init", "--quiet")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def git(self, *args: str) -> None:
        author = ["-c", "user.name=Demo", "-c", "user.email=demo@example.invalid", "-c", "commit.gpgSign=false"]
        subprocess.run(["git", *author, *args], cwd=self.root, env=self.variables, check=True, capture_output=True)

    def start_model(self, script: list[dict[str, Any]]) -> str:
        """Returns its base URL. It leaves when its input closes."""
        path = self.folder / f"script-{time.monotonic_ns()}.json"
        path.write_text(json.dumps(script))
        log = path.with_suffix(".log")
        with log.open("wb") as output:
            command = [sys.executable, "-P", "-m", "supervisor_agents.scripted", str(path)]
            self._cleanup.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, start_new_session=True)
            )
        self.wait_until(lambda: "\n" in log.read_text(), "the scripted model")
        return log.read_text().partition("\n")[0]

    def start(self, *args: str, program: str = "agent-supervisor") -> subprocess.Popen[bytes]:
        """Show a command, and start it as the user would."""
        typed, output = f"$ {shlex.join([program, *args])}", None
        if self._is_shown:
            say(typed, fg="magenta")
        else:
            output = self._cleanup.enter_context(self.transcript.open("a"))
            print(typed, file=output, flush=True)
        (entry,) = entry_points(group="console_scripts", name=program)
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {entry.module} import {entry.attr}; {entry.attr}()", *args],
            cwd=self.root,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT if output or not sys.stdout.isatty() else None,
        )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def run(self, *args: str, program: str = "agent-supervisor", exit_code: int = 0) -> None:
        self.finish(self.start(*args, program=program), exit_code)

    def finish(self, process: subprocess.Popen[bytes], exit_code: int) -> None:
        try:
            code = process.wait(None if self._is_shown else _PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise click.ClickException(f"The last command did not end in {_PATIENCE_S} s.") from None
        if code != exit_code:
            raise click.ClickException(f"The last command should have exited with {exit_code}, and gave {code}.")

    def end_afterwards(self, process: ProcessIdentity) -> None:
        self._cleanup.callback(identity.send_signal, process, signal.SIGKILL)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not condition():
            if time.monotonic() > deadline:
                raise click.ClickException(f"Waited {_PATIENCE_S} s in vain for {what}.")
            time.sleep(0.02)
