"""Ending what we started. Agents put commands in process groups of their own, so we go by a tag in the environment.

Guarantee 9: only a process with our tag, or a descendant of one, is ever signalled. A name or a stored pid could belong
to someone else's process by now.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

import psutil

from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, OUTLIVES_ATTEMPT

_POLL_S = 0.01
_KILL_WAIT_S = 2.0


def end_tagged(values: Collection[str], *, tag: str = ATTEMPT_TAG, grace_s: float = 0.0) -> int:
    """End the processes whose `tag` has one of `values`, and their descendants. Blocks, and returns how many.

    With a grace period they get SIGTERM first.
    """
    found = _find(tag, values, known=set())
    if found and grace_s:
        _signal(found, signal.SIGTERM)
        _wait_for_exit(found, grace_s)
    # Freeze them all before killing any: a frozen process cannot fork, or react to the death of its child.
    frozen: set[psutil.Process] = set()
    while fresh := found - frozen:
        _signal(fresh, signal.SIGSTOP)
        frozen |= fresh
        found = _find(tag, values, known=frozen)
    _signal(frozen, signal.SIGKILL)
    _wait_for_exit(frozen, _KILL_WAIT_S)
    return len(frozen)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_exited_within(pid: int, timeout_s: float) -> bool:
    with suppress(psutil.NoSuchProcess):
        _wait_for_exit([process := psutil.Process(pid)], timeout_s)
        return not is_alive(process)
    return True


def _find(tag: str, values: Collection[str], known: set[psutil.Process]) -> set[psutil.Process]:
    # Every attempt ends with this look at every process, so nothing is parsed until something is found.
    marks = {os.fsencode(f"{tag}={value}") for value in values}
    name, outlives = os.fsencode(f"\0{tag}="), os.fsencode(f"\0{OUTLIVES_ATTEMPT}=")
    pending = [process.pid for process in known if is_alive(process)]
    untagged: list[int] = []
    for pid in identity.pids():
        block = b"\0" + identity.environment_block(pid)
        # A kernel or a lane stands on its own, even when an agent's command started it.
        if pid != os.getpid() and not (tag == ATTEMPT_TAG and outlives in block):
            (pending if name in block and marks.intersection(block.split(b"\0")) else untagged).append(pid)
    if not pending:
        return set()

    # A process that cleared its environment is still known by its parent, or by the leader of its session.
    dependants = defaultdict(list)
    for pid in untagged:
        if stat := identity.stat(pid):
            with suppress(OSError):
                for owner in {stat.parent, os.getsid(pid)}:
                    dependants[owner].append(pid)
    found: set[psutil.Process] = set()
    while pending:
        pid = pending.pop()
        pending += dependants.pop(pid, [])
        with suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return found


def _signal(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        # psutil checks the start time first, so a recycled pid is never signalled.
        with suppress(psutil.Error):
            process.send_signal(number)


def _wait_for_exit(processes: Collection[psutil.Process], timeout_s: float) -> None:
    # Not psutil.wait_procs: it would reap children that asyncio is waiting for.
    deadline = time.monotonic() + timeout_s
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
