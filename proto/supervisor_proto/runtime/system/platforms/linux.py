"""Linux, through /proc and pidfd."""

import os
from functools import cache

# The same on every architecture that Python runs on, but for MIPS.
_SYS_PIDFD_OPEN = 434

SANDBOX_TOOL = "bwrap"
SERVICE_MANAGER = "systemd"
NEEDS_FULL_FSYNC = False
NEEDS_DISPLAY_VARIABLE = True
# Followed by a command, for as long as which the machine does not sleep.
KEEP_AWAKE = ("systemd-inhibit", "--what=idle:sleep", "--who=agent-supervisor", "--why=Jobs are running")


@cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def parent_and_start(pid: int) -> tuple[int, int] | None:
    """None for a process that has ended, even if nobody has reaped it."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The name before these fields may hold spaces and brackets.
            fields = file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return None
    # A main thread that left before the others also shows as a zombie.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return int(fields[1]), int(fields[19])


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def open_exit_descriptor(pid: int) -> int:
    """Raises OSError where Linux is older than 5.3, or a container forbids the call."""
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    # A Python that was built against old headers, as conda's is, lacks the function where the system has the call.
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def path_of_descriptor(descriptor: int) -> bytes:
    return os.readlink(b"/proc/self/fd/%d" % descriptor)


def initial_environment() -> dict[bytes, bytes]:
    """As this process was given it, before Python added to it."""
    entries = (entry.partition(b"=") for entry in environment_block(os.getpid()).split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def environment_block(pid: int) -> bytes:
    """Its NAME=value entries, each ended by a NUL. Empty if they cannot be seen."""
    size = 64 * 1024
    while len(block := _read(f"/proc/{pid}/environ", size)) == size:
        size *= 8
    return block


def command_line(pid: int) -> bytes:
    """Its arguments, each ended by a NUL. Empty if it has ended."""
    return _read(f"/proc/{pid}/cmdline", 256 * 1024)


def bytes_written(pid: int) -> int | None:
    """To anywhere, by the process and by the children that it has reaped. None if that cannot be seen."""
    counters = _read(f"/proc/{pid}/io", 128).split(None, 4)
    return int(counters[3]) if counters else None


def is_on_terminal(pid: int, descriptor: int) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}").startswith(("/dev/pts/", "/dev/tty"))
    except OSError:
        return False


def _read(path: str, size: int) -> bytes:
    # A third of the cost of `open`, which matters in a sweep.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)
    except OSError:
        return b""
