"""Ending what we started. Agents put commands in process groups of their own, so we go by a tag in the environment.

Guarantee 9: only a process with our tag, one that was seen in a command's session, or a descendant of either, is ever
signalled. A name or a stored pid could belong to someone else's process by now, so each is known by its start too.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, OUTLIVES_ATTEMPT
from supervisor_proto.runtime.system.platforms import system

_POLL_S = 0.01
_KILL_WAIT_S = 2.0


class Found(NamedTuple):
    pid: int
    start_ticks: int

    @property
    def is_alive(self) -> bool:
        now = identity.stat(self.pid)
        return now is not None and now.start_ticks == self.start_ticks


def end_tagged(
    values: Collection[str],
    *,
    tag: str = ATTEMPT_TAG,
    grace_s: float = 0.0,
    also: Collection[Found] = (),
    sparing: Collection[int] = (),
) -> int:
    """End the processes whose `tag` has one of `values`, those in `also`, and their descendants.

    The pids in `sparing` are left alone. With a grace period the rest get SIGTERM first. Blocks, and returns how many
    there were.
    """
    spared = {os.getpid(), *sparing}
    found = _find(tag, values, also, spared)
    if found and grace_s:
        _signal(found, signal.SIGTERM)
        _wait_for_exit(found, grace_s)
    # Freeze them all before killing any: a frozen process cannot fork, or react to the death of its child.
    frozen: set[Found] = set()
    while fresh := found - frozen:
        _signal(fresh, signal.SIGSTOP)
        frozen |= fresh
        found = _find(tag, values, frozen, spared)
    _signal(frozen, signal.SIGKILL)
    _wait_for_exit(frozen, _KILL_WAIT_S)
    return len(frozen)


def untagged_in_session(leader: int) -> set[Found]:
    """What a command has left running that no tag would find. Ask at its exit, before its pid can change hands."""
    members = []
    for pid in system.pids():
        with suppress(OSError):
            if os.getsid(pid) == leader:
                members.append(pid)
    tags = [os.fsencode(f"\0{name}=") for name in (ATTEMPT_TAG, OUTLIVES_ATTEMPT)]
    return _identified(pid for pid in members if not any(tag in b"\0" + system.environment_block(pid) for tag in tags))


def has_exited_within(pid: int, timeout_s: float) -> bool:
    process = identity.identify(pid)
    return process is None or identity.wait_for_exit(process, timeout_s)


def _find(tag: str, values: Collection[str], known: Collection[Found], spared: Collection[int]) -> set[Found]:
    # Every attempt ends with this look at every process, so nothing is parsed until something is found.
    marks = {os.fsencode(f"{tag}={value}") for value in values}
    name, outlives = os.fsencode(f"\0{tag}="), os.fsencode(f"\0{OUTLIVES_ATTEMPT}=")
    pending = [process.pid for process in known if process.is_alive]
    untagged: list[int] = []
    for pid in system.pids():
        block = b"\0" + system.environment_block(pid)
        # A kernel or a lane stands on its own, even when an agent's command started it.
        if pid not in spared and not (tag == ATTEMPT_TAG and outlives in block):
            (pending if name in block and marks.intersection(block.split(b"\0")) else untagged).append(pid)
    if not pending:
        return set()

    # A process whose environment is cleared or hidden is still known by its parent, or by the leader of its session.
    dependants = defaultdict(list)
    for pid in untagged:
        if stat := identity.stat(pid):
            with suppress(OSError):
                for owner in {stat.parent, os.getsid(pid)}:
                    dependants[owner].append(pid)
    members = set()
    while pending:
        pid = pending.pop()
        members.add(pid)
        pending += dependants.pop(pid, [])
    return _identified(members)


def _identified(pids: Iterable[int]) -> set[Found]:
    return {Found(pid, stat.start_ticks) for pid in pids if (stat := identity.stat(pid))}


def _signal(processes: Iterable[Found], number: signal.Signals) -> None:
    for process in processes:
        with suppress(OSError):
            if process.is_alive:
                os.kill(process.pid, number)


def _wait_for_exit(processes: Collection[Found], timeout_s: float) -> None:
    # Not waitpid: it would reap children that asyncio is waiting for.
    deadline = time.monotonic() + timeout_s
    while any(process.is_alive for process in processes) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
