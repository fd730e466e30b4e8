"""Which process is which, and hearing of its end. All that differs between Linux and macOS is here.

A lane's resident wrapper imports this module, so anything heavy is imported where it is used.
"""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from supervisor_proto.v1.common_pb2 import ProcessIdentity


class Stat(NamedTuple):
    parent: int
    start_ticks: int


if sys.platform == "linux":
    # Followed by a command, for as long as which the machine does not sleep.
    KEEP_AWAKE = ("systemd-inhibit", "--what=idle:sleep", "--who=agent-supervisor", "--why=Jobs are running")

    @cache
    def boot_id() -> str:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()

    def stat(pid: int) -> Stat | None:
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
        return Stat(int(fields[1]), int(fields[19]))

    def pids() -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def _open_exit_descriptor(pid: int) -> int:
        return os.pidfd_open(pid)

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

else:
    KEEP_AWAKE = ("caffeinate", "-i")

    @cache
    def boot_id() -> str:
        import subprocess

        # Not the boot time, which moves when the clock is set.
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()

    def stat(pid: int) -> Stat | None:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                return Stat(process.ppid(), round(process.create_time() * 1_000_000))
        return None

    def pids() -> list[int]:
        import psutil

        return psutil.pids()

    def _open_exit_descriptor(pid: int) -> int:
        queue = select.kqueue()
        try:
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            return os.dup(queue.fileno())
        finally:
            queue.close()

    def path_of_descriptor(descriptor: int) -> bytes:
        import fcntl

        return fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")

    def initial_environment() -> dict[bytes, bytes]:
        import psutil

        given = psutil.Process().environ()
        return {os.fsencode(name): os.fsencode(given[name]) for name in given if name != "__PYVENV_LAUNCHER__"}

    def environment_block(pid: int) -> bytes:
        import psutil

        with suppress(psutil.Error, OSError):
            return b"".join(os.fsencode(f"{name}={value}\0") for name, value in psutil.Process(pid).environ().items())
        return b""

    def command_line(pid: int) -> bytes:
        import psutil

        with suppress(psutil.Error):
            return b"".join(os.fsencode(argument) + b"\0" for argument in psutil.Process(pid).cmdline())
        return b""

    def bytes_written(pid: int) -> int | None:
        return None

    def is_on_terminal(pid: int, descriptor: int) -> bool:
        import psutil

        # Only the controlling terminal can be seen, not where a descriptor leads.
        with suppress(psutil.Error):
            return psutil.Process(pid).terminal() is not None
        return False


def identify(pid: int) -> "ProcessIdentity | None":
    from supervisor_proto.v1.common_pb2 import ProcessIdentity

    found = stat(pid)
    return ProcessIdentity(boot_id=boot_id(), pid=pid, start_ticks=found.start_ticks) if found else None


def is_running(process: "ProcessIdentity") -> bool:
    found = stat(process.pid)
    return found is not None and found.start_ticks == process.start_ticks and process.boot_id == boot_id()


def exit_descriptor(process: "ProcessIdentity") -> int | None:
    """A descriptor that becomes readable when the process ends, or None if it has. The caller closes it."""
    if not is_running(process):
        return None
    try:
        descriptor = _open_exit_descriptor(process.pid)
    except ProcessLookupError:
        return None
    # Asked again, since the pid could have changed hands in between.
    if is_running(process):
        return descriptor
    os.close(descriptor)
    return None


def wait_for_exit(process: "ProcessIdentity", timeout_s: float) -> bool:
    if (descriptor := exit_descriptor(process)) is None:
        return True
    try:
        return bool(select.select([descriptor], [], [], timeout_s)[0])
    finally:
        os.close(descriptor)


def send_signal(process: "ProcessIdentity", number: int) -> None:
    """Does nothing if the process has ended."""
    with suppress(ProcessLookupError):
        if is_running(process):
            os.kill(process.pid, number)


def ancestors(pid: int) -> "Iterator[ProcessIdentity]":
    """Nearest first."""
    while (found := stat(pid)) and (pid := found.parent) and (parent := identify(pid)):
        yield parent


def family(pid: int) -> list[int]:
    """A process and its descendants, parents first."""
    children: dict[int, list[int]] = {}
    for each in pids():
        if found := stat(each):
            children.setdefault(found.parent, []).append(each)
    members = [pid]
    for member in members:
        members += children.pop(member, [])
    return members
