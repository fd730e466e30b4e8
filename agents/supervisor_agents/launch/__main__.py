"""Runs one command in a workspace, on this process's own streams.

FD COMMAND...                   for `job shell`. FD is an open file that holds the workspace.
--for-git WORKSPACE COMMAND...  for a Git filter. The workspace is in base64, and lacks a root and an environment.
"""

import asyncio
import base64
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from supervisor_agents.launch.launcher import Launcher, throwaway_sandbox
from supervisor_agents.sandbox import closing, shell_lock
from supervisor_agents.sandbox.folders import Folders
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.tool_host_pb2 import Workspace

_CHUNK_BYTES = 65536


async def for_git(encoded: str, argv: list[str]) -> int:
    workspace = Workspace.FromString(base64.b64decode(encoded))
    workspace.root, workspace.attempt_id = os.getcwd(), os.environ[ATTEMPT_TAG]
    workspace.environment.CopyFrom(own_environment())
    async with throwaway_sandbox(workspace) as launcher:
        return await (await launcher.start(argv, stdin=0, stdout=1, stderr=2)).wait()


async def for_a_person(workspace: Workspace, argv: list[str]) -> int:
    launcher = Launcher(workspace)
    this_task = asyncio.current_task()
    assert this_task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, this_task.cancel)
    try:
        with _own_terminal() as (stdin, stdout, stderr):
            return await (await launcher.start(argv, stdin=stdin, stdout=stdout, stderr=stderr)).wait()
    except asyncio.CancelledError:
        return exit_codes.INTERRUPTED
    finally:
        await launcher.end_processes()
        if launcher.is_confined:
            closed = closing.close(workspace)
            for line in [*(describe_blocks([block]) for block in closed.blocks), *closed.notices]:
                print(line, file=sys.stderr)


@contextmanager
def _own_terminal() -> Iterator[tuple[int, int, int]]:
    """The command's three streams. It is never given the person's own terminal, through which it could type."""
    if not (os.isatty(0) and os.isatty(1)):
        yield (asyncio.subprocess.DEVNULL if os.isatty(0) else 0), 1, 2
        return
    loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
    ours, theirs = os.openpty()

    def resize() -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    def show() -> None:
        sys.stdout.buffer.write(os.read(ours, _CHUNK_BYTES))
        sys.stdout.buffer.flush()

    resize()
    loop.add_signal_handler(signal.SIGWINCH, resize)
    loop.add_reader(0, lambda: os.write(ours, os.read(0, _CHUNK_BYTES)))
    loop.add_reader(ours, show)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield theirs, theirs, theirs
    finally:
        loop.remove_reader(0)
        loop.remove_reader(ours)
        os.set_blocking(ours, False)
        with suppress(BlockingIOError):
            while True:
                show()
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def main() -> int:
    try:
        if sys.argv[1] == "--for-git":
            code = asyncio.run(for_git(sys.argv[2], sys.argv[3:]))
        else:
            with open(int(sys.argv[1]), "rb") as file:
                workspace = Workspace.FromString(file.read())
            with shell_lock.held(Folders(workspace)) if workspace.HasField("confinement") else nullcontext():
                code = asyncio.run(for_a_person(workspace, sys.argv[2:]))
    except SupervisorError as error:
        print(error, file=sys.stderr)
        return exit_codes.REFUSED
    except OSError as error:
        print(f"Could not start {error.filename}: {error.strerror}.", file=sys.stderr)
        return exit_codes.REFUSED
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
