"""Starts every agent, tool command, set-up and check. Only our own Git commands start elsewhere, in git/runner.py.

A launcher belongs to one workspace, which says where a process runs and what it inherits. There are three ways to run
a program, and all of them get their command line, folder and environment from `_prepare`. So whatever must hold for
every process of a workspace, such as a confinement, is applied there and nowhere else.

Killing a process group is not enough to end what was started, because agents put their commands in groups of their
own. So each process has the attempt's id in its environment, where its children inherit it, and `end_processes` looks
for that tag.
"""

import asyncio
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, PIPE, CompletedProcess
from typing import Any

from supervisor_agents.launch.process import Process
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, attempt_variables, umask_of
from supervisor_proto.runtime.system.processes import end_tagged
from supervisor_proto.v1.tool_host_pb2 import Workspace

Variables = Mapping[str, str] | None


class Launcher:
    """`variables`, in each method, are added to the workspace's own. A program that cannot start raises OSError."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # What a process gets if nothing is added.
        self.variables = attempt_variables(workspace.environment, workspace.attempt_id, workspace.root)

    async def start(
        self,
        argv: Sequence[str],
        *,
        variables: Variables = None,
        stdin: int = PIPE,
        stdout: int = PIPE,
        stderr: int = PIPE,
    ) -> Process:
        """Start a program in the root, in a session of its own. Each stream is a file descriptor, PIPE or DEVNULL."""
        command, options = self._prepare(argv, self._workspace.root, variables)
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            Process, *command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, **options
        )
        process.transport = transport
        return process

    async def run(
        self, argv: Sequence[str], *, variables: Variables = None, stdin: bytes = b""
    ) -> CompletedProcess[bytes]:
        """Run a program in the root until it exits. If this is cancelled, it runs on until `end_processes`."""
        # Files stand in for pipes, which a child that it leaves behind would hold open.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(stdin)
            given.seek(0)
            process = await self.start(
                argv, variables=variables, stdin=given.fileno(), stdout=out.fileno(), stderr=err.fileno()
            )
            code = await process.wait()
            out.seek(0)
            err.seek(0)
            return CompletedProcess(argv, code, out.read(limits.AGENT_FRAME_BYTES), err.read(limits.AGENT_FRAME_BYTES))

    def run_blocking(
        self, argv: Sequence[str], *, folder: str, timeout_s: float, variables: Variables = None, stdin: str = ""
    ) -> CompletedProcess[str]:
        """Run a program from a thread, with text in and out. Raises subprocess.TimeoutExpired, having killed it."""
        command, options = self._prepare(argv, folder, variables)
        # Not an empty pipe, which `rg` would search in place of the folder.
        options |= {"input": stdin} if stdin else {"stdin": DEVNULL}
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="surrogateescape", timeout=timeout_s, **options
        )
        return CompletedProcess(argv, done.returncode, done.stdout, done.stderr)

    async def end_processes(self, *, tag: str = ATTEMPT_TAG, value: str = "", grace_s: float = 0) -> None:
        """End every process of the attempt, or only those that were given the variable `tag` with this `value`."""
        await asyncio.to_thread(end_tagged, [value or self._workspace.attempt_id], tag=tag, grace_s=grace_s)

    def _prepare(self, argv: Sequence[str], folder: str, variables: Variables) -> tuple[list[str], dict[str, Any]]:
        """The command that really runs, and the options of `subprocess.Popen` that it runs with."""
        environment = {**self.variables, "PWD": folder, **(variables or {})}
        return list(argv), {"cwd": folder, "env": environment, "umask": umask_of(self._workspace.environment)}


def find_program(name: str, path: str) -> str | None:
    """An agent's program, on the PATH given. Relative folders are skipped, or a repository could supply the agent."""
    folders = [folder for folder in path.split(os.pathsep) if os.path.isabs(folder)]
    return None if "\0" in name else shutil.which(name, path=os.pathsep.join(folders))
