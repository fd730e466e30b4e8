"""Runs a shell command: the terminal tool's, a set-up or a check.

Only its approval and its sandbox limit what it can do.

A command is over when its shell exits, even if it has left a server running that holds the pipe open. What it leaves
runs on until the turn ends. On a timeout, the command's own processes are ended and the attempt's others are spared.
"""

import asyncio
import os
import shutil
from contextlib import ExitStack

from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.shell.checks import stopping_at_first_failure
from supervisor_agents.tools.arguments import OwnCommand, Terminal
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.system import tagged_shell
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG
from supervisor_proto.v1.tool_host_pb2 import ToolResult

# Tells one command's processes from the rest of the attempt's, so that a timeout ends only those.
_EFFECT_TAG = "AGENT_SUPERVISOR_EFFECT"
_GRACE_S = 1.0
_HALF_BYTES = (limits.TOOL_OUTPUT_BYTES - 512) // 2
# No pipe holds more than this, so one read takes all that was written before the shell exited.
_PIPE_BYTES = limits.MIB


class _Output:
    """The start and the end of what comes down a pipe."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._head, self._tail = b"", b""
        self._total = 0
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self.read)

    def read(self) -> None:
        try:
            data = os.read(self._pipe, _PIPE_BYTES)
        except BlockingIOError:
            return
        if not data:
            asyncio.get_running_loop().remove_reader(self._pipe)
        room = _HALF_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_HALF_BYTES:]
        self._total += len(data)

    def text(self) -> str:
        left_out = self._total - len(self._head) - len(self._tail)
        gap = f"\n[cut: {left_out:,} bytes left out here]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._pipe)
        os.close(self._pipe)


async def run_command(
    launcher: Launcher, call: Terminal, effect_id: str, stop: asyncio.Event, until_turn_ends: ExitStack
) -> ToolResult:
    shell = shutil.which("bash", path=launcher.variables.get("PATH")) or "/bin/sh"
    script = stopping_at_first_failure(call.command) if isinstance(call, OwnCommand) else call.command
    read_end, write_end = os.pipe()
    output = _Output(read_end)
    # A background child would die of SIGPIPE if the pipe closed when the shell exits.
    until_turn_ends.callback(output.close)
    tags = {ATTEMPT_TAG: launcher.variables[ATTEMPT_TAG], _EFFECT_TAG: effect_id}
    argv = tagged_shell.around([shell, "-c", script], tags)
    blocks_before = launcher.blocks.count if launcher.blocks else 0
    try:
        process = await launcher.start(
            argv,
            variables={_EFFECT_TAG: effect_id},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=write_end,
            stderr=write_end,
        )
    finally:
        os.close(write_end)

    timeout_s = call.timeout or limits.COMMAND_SECONDS
    exited, stopped = asyncio.create_task(process.wait()), asyncio.create_task(stop.wait())
    await asyncio.wait([exited, stopped], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    if exited.done():
        launcher.note_exit(process)
        code = exited.result()
        response = ToolResult(ok=code == 0, exit_code=code if code >= 0 else 128 - code)
        ending = f"exit code {response.exit_code}"
    else:
        ending = "stopped, because the turn ended" if stop.is_set() else f"timed out after {timeout_s:g} s, and stopped"
        await launcher.end_processes(tag=_EFFECT_TAG, value=effect_id, grace_s=_GRACE_S)
        await exited
        response = ToolResult(ok=False)
    output.read()
    launcher.note_output(output.text())
    refused = describe_blocks(launcher.blocks.since(blocks_before)) if launcher.blocks else ""
    response.text = "\n".join(filter(None, [output.text().removesuffix("\n"), refused, f"[{ending}]"]))
    return response
