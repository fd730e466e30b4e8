"""A sandbox on macOS: an `srt` around each program. It has been run only on Linux, where `srt` works too."""

import asyncio
import json
import os
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from supervisor_agents.launch.process import Process
from supervisor_agents.launch.running_sandbox import RunningSandbox
from supervisor_agents.sandbox import programs, seatbelt
from supervisor_agents.sandbox.view import Kind
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG
from supervisor_proto.runtime.system.processes import end_tagged

_REQUEST = "AGENT_SUPERVISOR_REQUEST"
# The program's own variables are applied only inside. Its PATH leads to folders that it can write in.
_INSIDE = f"""
import json, os, subprocess
argv, variables, folder, result = json.loads(os.environ["{_REQUEST}"])
proxies = dict((name, value) for name, value in os.environ.items() if name.lower().endswith("_proxy"))
code = subprocess.call(argv, env=variables | proxies, cwd=folder)
with open(result, "w") as file:
    file.write(str(code if code >= 0 else 128 - code))
"""
# srt can exit 0 when its program is killed, so the exit code comes by way of a file.
_OUTSIDE = 'result=$1; shift; "$@"; [ -f "$result" ] && read -r code < "$result"; exit "${code:-137}"'
_PYTHON = os.path.realpath(sys.executable)


class SrtSandbox(RunningSandbox):
    _command: Sequence[str] = ()
    _variables: Mapping[str, str] = {}
    _sockets = ""

    @property
    def is_open(self) -> bool:
        return bool(self._command)

    async def start(
        self, argv: Sequence[str], variables: Mapping[str, str], folder: str, umask: int, streams: Sequence[int]
    ) -> Process:
        result = str(self._results / uuid.uuid4().hex)
        request = json.dumps([list(argv), {**self._variables, **variables}, folder, result])
        outer = {name: value for name, value in variables.items() if name.startswith("AGENT_SUPERVISOR_")}
        outer |= {name: self.plan.variables[name] for name in ("HOME", ATTEMPT_TAG)}
        outer |= {"PATH": self.plan.trusted_path, "TMPDIR": self._sockets, _REQUEST: request}
        command = ["/bin/sh", "-c", _OUTSIDE, "sh", result, *self._command, _PYTHON, "-I", "-S", "-c", _INSIDE]
        options = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        # Not in the worktree, where srt would leave files of its own.
        return await self._spawn(command, cwd=self.plan.folders.temporary, env=outer, umask=umask, **options)

    @property
    def _results(self) -> Path:
        return self.plan.folders.temporary / "results"

    async def _open(self) -> None:
        program = shutil.which("srt", path=self.plan.trusted_path)
        if not program:
            raise seatbelt.not_installed()
        # For srt's own, whose paths must be short.
        self._sockets = self._listeners.enter_context(tempfile.TemporaryDirectory(prefix="srt-", dir="/tmp"))
        listener = socket.create_server(("127.0.0.1", 0))
        self._serve(listener, self._proxy.serve)
        settings = await asyncio.to_thread(self._lay_out, Path(program), listener.getsockname()[1])
        self._command = [program, "--settings", str(settings), "--"]

    def _lay_out(self, program: Path, proxy_port: int) -> Path:
        """Returns srt's settings file."""
        plan = self.plan
        self._results.mkdir(exist_ok=True)
        # It runs a helper of its own inside.
        for path in programs.paths_for_program(program, plan.folders.named_home):
            plan.view.show(path)
        self._variables = seatbelt.lay_out(plan)
        plan.view.add(Kind.WRITE, self._results)
        plan.view.add(Kind.READ, Path(self._sockets).resolve())
        settings = plan.folders.temporary / "srt.json"
        settings.write_text(json.dumps(seatbelt.settings(plan, proxy_port)))
        return settings

    async def _close(self) -> None:
        self._command = ()
        await asyncio.to_thread(end_tagged, [self.plan.variables[ATTEMPT_TAG]])
