"""Starts every agent, tool command, set-up and check. Only our own Git commands start elsewhere, in git/runner.py.

A launcher belongs to one workspace, which says where a process runs, what it inherits, and whether it is confined. If
it is, the launcher opens one sandbox on first need and starts everything in that. It never runs a program outside
because the sandbox would not start.

Killing a process group is not enough to end what was started, because agents put their commands in groups of their
own. So each process has the attempt's id in its environment, where its children inherit it, and `end_processes` looks
for that tag.
"""

import asyncio
import errno
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess
from typing import Any

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git.runner import plain_errors
from supervisor_agents.launch.bubblewrap_sandbox import BubblewrapSandbox
from supervisor_agents.launch.process import PlainProcess, Process
from supervisor_agents.launch.running_sandbox import RunningSandbox
from supervisor_agents.launch.srt_sandbox import SrtSandbox
from supervisor_agents.sandbox import closing
from supervisor_agents.sandbox.blocks import Blocks
from supervisor_agents.sandbox.folders import Folders
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.sandbox.plan import Plan
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import StorageError, SupervisorError
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, attempt_variables, umask_of
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.system.processes import Found, end_tagged, untagged_in_session
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_CHECK
from supervisor_proto.v1.tool_host_pb2 import Workspace

Variables = Mapping[str, str] | None

# Tells what runs in a sandbox from the processes that hold it open, which must outlast a gentle stop.
_INSIDE_TAG = "AGENT_SUPERVISOR_SANDBOX"
# Set to "srt", it has Linux use the sandbox of macOS. That is how that one is tested.
_TOOL_VARIABLE = "AGENT_SUPERVISOR_SANDBOX_TOOL"


class Launcher:
    """`variables`, in each method, are added to the workspace's own.

    A program that cannot start raises OSError, and a sandbox that cannot start raises SupervisorError.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # What a process gets if nothing is added, and there is no sandbox.
        self.variables = attempt_variables(workspace.environment, workspace.attempt_id, workspace.root)
        self.is_confined = workspace.HasField("confinement")
        # These count from the next time that the sandbox opens.
        self.needs = Needs()
        self.blocks = Blocks(Folders(workspace).blocks) if self.is_confined else None
        self._sandbox: RunningSandbox | None = None
        self._opening = asyncio.Lock()
        self._untagged: set[Found] = set()

    async def start(
        self,
        argv: Sequence[str],
        *,
        variables: Variables = None,
        folder: str = "",
        stdin: int = PIPE,
        stdout: int = PIPE,
        stderr: int = PIPE,
    ) -> Process:
        """Start a program in the root, in a session of its own. Each stream is a file descriptor, PIPE or DEVNULL."""
        folder, umask = folder or self._workspace.root, umask_of(self._workspace.environment)
        added = {"PWD": folder, **(variables or {})}
        if self.is_confined:
            added[_INSIDE_TAG] = self._workspace.attempt_id
            return await (await self._open_sandbox()).start(argv, added, folder, umask, [stdin, stdout, stderr])
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return await _start_plain(argv, cwd=folder, env=self.variables | added, umask=umask, **streams)

    async def run(
        self, argv: Sequence[str], *, variables: Variables = None, folder: str = "", stdin: bytes = b""
    ) -> CompletedProcess[bytes]:
        """Run a program in the root until it exits. If this is cancelled, it runs on until `end_processes`."""
        # Files stand in for pipes, which a child that it leaves behind would hold open.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(stdin)
            given.seek(0)
            # Not an empty file, which `rg` would search in place of the folder.
            source = given.fileno() if stdin else DEVNULL
            process = await self.start(
                argv, variables=variables, folder=folder, stdin=source, stdout=out.fileno(), stderr=err.fileno()
            )
            code = await process.wait()
            out.seek(0)
            err.seek(0)
            return CompletedProcess(argv, code, out.read(limits.AGENT_FRAME_BYTES), err.read(limits.AGENT_FRAME_BYTES))

    def run_blocking(
        self, argv: Sequence[str], *, folder: str, timeout_s: float, variables: Variables = None, stdin: str = ""
    ) -> CompletedProcess[str]:
        """Run a program from a thread, with text in and out. Raises subprocess.TimeoutExpired, having killed it."""

        async def run_confined() -> CompletedProcess[bytes]:
            async with throwaway_sandbox(self._workspace) as launcher, asyncio.timeout(timeout_s):
                return await launcher.run(argv, variables=variables, folder=folder, stdin=os.fsencode(stdin))

        if self.is_confined:
            try:
                done = asyncio.run(run_confined())
            except TimeoutError:
                raise subprocess.TimeoutExpired(list(argv), timeout_s) from None
        else:
            options: dict[str, Any] = {"input": os.fsencode(stdin)} if stdin else {"stdin": DEVNULL}
            options |= {"cwd": folder, "env": {**self.variables, "PWD": folder, **(variables or {})}}
            umask = umask_of(self._workspace.environment)
            done = subprocess.run(argv, capture_output=True, timeout=timeout_s, umask=umask, **options)
        return CompletedProcess(argv, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))

    async def end_processes(self, *, tag: str = ATTEMPT_TAG, value: str = "", grace_s: float = 0) -> None:
        """End every process of the attempt, or only those that were given the variable `tag` with this `value`."""
        values = [value or self._workspace.attempt_id]
        if self._sandbox and tag == ATTEMPT_TAG:
            if grace_s:
                await asyncio.to_thread(end_tagged, values, tag=_INSIDE_TAG, grace_s=grace_s)
            await self.close_sandbox()
        await asyncio.to_thread(end_tagged, values, tag=tag, grace_s=grace_s)

    def note_exit(self, process: Process) -> None:
        """Remember what a command has left running with its environment cleared or hidden, for `end_untagged`."""
        if process.pid:
            self._untagged |= untagged_in_session(process.pid)

    async def end_untagged(self) -> None:
        if self._untagged:
            await asyncio.to_thread(end_tagged, [], also=self._untagged)

    async def close_sandbox(self) -> None:
        """This kills whatever runs in it. The next program to start opens another."""
        if self._sandbox:
            await self._sandbox.close()

    def also_read(self, path: Path) -> None:
        self.needs = replace(self.needs, read_without_links=[*self.needs.read_without_links, path])

    def note_output(self, output: str) -> None:
        """Look in what a command printed for signs that the sandbox refused it something."""
        if self._sandbox and self.blocks:
            self.blocks.note_output(output, self._workspace.root, self._sandbox.plan)

    def outside(self, path: Path) -> Path:
        """Where a file in one of the agent's own folders really is."""
        holder = self._sandbox.plan.view.holder_of(path.resolve()) if self._sandbox else None
        return holder.source / path.resolve().relative_to(holder.path) if holder else path

    async def _open_sandbox(self) -> RunningSandbox:
        async with self._opening:
            if self._sandbox and self._sandbox.is_open:
                return self._sandbox
            await self.close_sandbox()
            try:
                with plain_errors(self._workspace.root):
                    return await self._open_new_sandbox()
            except StorageError:
                # In the words by which a job knows to wait for room.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._workspace.root) from None
            except SupervisorError as error:
                closing.note_failure(self._workspace, str(error))
                raise

    async def _open_new_sandbox(self) -> RunningSandbox:
        assert self.blocks
        plan = await asyncio.to_thread(Plan, self._workspace, self.needs)
        proxies = {name: os.fsdecode(value) for name, value in self._workspace.confinement.proxy_variables.items()}
        wants_srt = "srt" in (system.SANDBOX_TOOL, self.variables.get(_TOOL_VARIABLE))
        kind = SrtSandbox if wants_srt else BubblewrapSandbox
        self._sandbox = kind(plan, self.blocks, proxies, _start_plain)
        await self._sandbox.open()
        return self._sandbox


@asynccontextmanager
async def throwaway_sandbox(workspace: Workspace) -> AsyncIterator[Launcher]:
    """A sandbox like a check's, apart from any that the workspace has open. Nothing is kept of it."""
    own = Workspace()
    own.CopyFrom(workspace)
    own.confinement.occupant = OCCUPANT_CHECK
    own.confinement.temporary += f"-{uuid.uuid4().hex[:8]}"
    launcher = Launcher(own)
    try:
        yield launcher
    finally:
        await launcher.close_sandbox()
        await asyncio.to_thread(closing.close, own)


async def check_that_it_starts(workspace: Workspace) -> None:
    """Its sandbox. Raises SupervisorError, with the fix."""
    workspace.confinement.is_read_only = True
    try:
        with plain_errors(workspace.root):
            async with throwaway_sandbox(workspace) as launcher:
                await launcher.run(["/bin/sh", "-c", ":"])
    finally:
        remove_path(Path(workspace.confinement.temporary))


def find_program(name: str, path: str) -> str | None:
    """An agent's program, on the PATH given. Relative folders are skipped, or a repository could supply the agent."""
    folders = [folder for folder in path.split(os.pathsep) if os.path.isabs(folder)]
    return None if "\0" in name else shutil.which(name, path=os.pathsep.join(folders))


async def _start_plain(argv: Sequence[str], **options: Any) -> Process:
    loop = asyncio.get_running_loop()
    transport, process = await loop.subprocess_exec(PlainProcess, *argv, start_new_session=True, **options)
    process.transport, process.pid = transport, transport.get_pid()
    return process
