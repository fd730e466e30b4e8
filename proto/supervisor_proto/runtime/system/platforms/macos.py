"""macOS, through psutil and kqueue. linux.py says what each name is for.

This has not been run on macOS. Its tests use stand-ins that behave as the manual pages and psutil's source say.
"""

import os
import select
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from supervisor_proto.runtime.system.tagged_shell import tags_in

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")

SANDBOX_TOOL = "srt"
SERVICE_MANAGER = "launchd"
# A plain fsync leaves the data in the drive's cache.
NEEDS_FULL_FSYNC = True
NEEDS_DISPLAY_VARIABLE = False
KEEP_AWAKE = ("caffeinate", "-i")

_F_GETPATH = 50
_MAXPATHLEN = 1024


@cache
def boot_id() -> str:
    import subprocess

    # Not the boot time, which moves when the clock is set.
    return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()


def parent_and_start(pid: int) -> tuple[int, int] | None:
    def look(process: Any) -> tuple[int, int] | None:
        if process.status() == "zombie":
            return None
        # The public `create_time` is shifted by however far the boot time has moved since psutil was imported, as it
        # does after sleep. This is the time that the system wrote down at the fork, which psutil goes by itself.
        return process.ppid(), round(process._proc.create_time(monotonic=True) * 1_000_000)

    return _seen(pid, look, None)


def pids() -> list[int]:
    import psutil

    return psutil.pids()


def open_exit_descriptor(pid: int) -> int:
    # Python has these names only on the BSDs.
    bsd: Any = select
    queue = bsd.kqueue()
    try:
        queue.control([bsd.kevent(pid, bsd.KQ_FILTER_PROC, bsd.KQ_EV_ADD, bsd.KQ_NOTE_EXIT)], 0)
        return os.dup(queue.fileno())
    finally:
        queue.close()


def path_of_descriptor(descriptor: int) -> bytes:
    import fcntl

    return fcntl.fcntl(descriptor, _F_GETPATH, bytes(_MAXPATHLEN)).partition(b"\0")[0]


def initial_environment() -> dict[bytes, bytes]:
    given = _seen(os.getpid(), lambda process: process.environ(), dict[str, str]())
    # Apple's own Python cannot see even its own.
    variables = given or os.environ
    return {os.fsencode(name): os.fsencode(variables[name]) for name in variables if name != "__PYVENV_LAUNCHER__"}


def environment_block(pid: int) -> bytes:
    """The environment of Apple's own programs, /bin/sh among them, is hidden.

    So our shell has its tags as arguments.
    """
    variables = _seen(pid, lambda process: process.environ(), dict[str, str]())
    entries = [f"{name}={value}" for name, value in variables.items()] or tags_in(_arguments(pid))
    return b"".join(os.fsencode(entry) + b"\0" for entry in entries)


def command_line(pid: int) -> bytes:
    return b"".join(os.fsencode(argument) + b"\0" for argument in _arguments(pid))


def bytes_written(pid: int) -> int | None:
    return None


def is_on_terminal(pid: int, descriptor: int) -> bool:
    # Only the controlling terminal can be seen, not where a descriptor leads.
    return _seen(pid, lambda process: process.terminal() is not None, False)


def _arguments(pid: int) -> list[str]:
    return _seen(pid, lambda process: process.cmdline(), list[str]())


def _seen(pid: int, look: Callable[["psutil.Process"], T], otherwise: T) -> T:
    import psutil

    from supervisor_proto.runtime.system.psutil_errors import UNSEEN

    try:
        return look(psutil.Process(pid))
    except UNSEEN:
        return otherwise
