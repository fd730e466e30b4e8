"""Which process is which, and hearing of its end.

A lane's resident wrapper imports this module, so anything heavy is imported where it is used.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from supervisor_proto.runtime.system.platforms import system

if TYPE_CHECKING:
    from supervisor_proto.v1.common_pb2 import ProcessIdentity

_POLL_S = 0.2


class Stat(NamedTuple):
    parent: int
    start_ticks: int


def stat(pid: int) -> Stat | None:
    """None for a process that has ended, even if nobody has reaped it."""
    found = system.parent_and_start(pid)
    return Stat(*found) if found else None


def identify(pid: int) -> "ProcessIdentity | None":
    from supervisor_proto.v1.common_pb2 import ProcessIdentity

    found = stat(pid)
    return ProcessIdentity(boot_id=system.boot_id(), pid=pid, start_ticks=found.start_ticks) if found else None


def is_running(process: "ProcessIdentity") -> bool:
    found = stat(process.pid)
    return found is not None and found.start_ticks == process.start_ticks and process.boot_id == system.boot_id()


def exit_descriptor(process: "ProcessIdentity") -> int | None:
    """A descriptor that becomes readable when the process ends, or None if it has. The caller closes it."""
    if not is_running(process):
        return None
    try:
        descriptor = system.open_exit_descriptor(process.pid)
    except ProcessLookupError:
        return None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENODEV):
            raise
        return _polled_exit_descriptor(process)
    # Asked again, since the pid could have changed hands in between.
    if is_running(process):
        return descriptor
    os.close(descriptor)
    return None


def _polled_exit_descriptor(process: "ProcessIdentity") -> int:
    """For a system that will not tell. A thread looks, until the process ends or the descriptor is closed."""
    import socket
    import threading

    theirs, ours = socket.socketpair()
    ours.settimeout(_POLL_S)

    def look() -> None:
        with ours:
            while is_running(process):
                with suppress(TimeoutError):
                    ours.recv(1)
                    return

    threading.Thread(target=look, daemon=True).start()
    return theirs.detach()


def wait_for_exit(process: "ProcessIdentity", timeout_s: float) -> bool:
    import selectors

    if (descriptor := exit_descriptor(process)) is None:
        return True
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(descriptor, selectors.EVENT_READ)
            return bool(selector.select(timeout_s))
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
    for each in system.pids():
        if found := stat(each):
            children.setdefault(found.parent, []).append(each)
    members = [pid]
    for member in members:
        members += children.pop(member, [])
    return members
