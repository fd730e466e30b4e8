"""The process table, kept from one sweep to the next so that a sweep reads only what may have changed."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import psutil

from supervisor_agents.harnesses.harness import Harness
from supervisor_agents.observer.programs import Program, recognise
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.system.psutil_errors import UNSEEN
from supervisor_proto.v1.common_pb2 import ProcessIdentity

# A command line changes when a process calls `exec`, which is usually early. So it is read again ever more rarely.
_FIRST_PAUSE_S = 0.5
_PAUSE_GROWTH = 4
_LONGEST_PAUSE_S = 120


@dataclass(slots=True, eq=False)
class Process:
    pid: int
    parent: int
    start_ticks: int
    first_seen_s: float
    # When its command line is next read.
    due_s: float = 0
    command_hash: int | None = None
    # None for another user's, and for any that is no agent, bridge or wrapper.
    program: Program | None = None

    @property
    def harness(self) -> Harness | None:
        return self.program.harness if self.program else None

    @property
    def is_wrapper(self) -> bool:
        return bool(self.program and self.program.is_wrapper)

    @property
    def identity(self) -> ProcessIdentity:
        return ProcessIdentity(boot_id=system.boot_id(), pid=self.pid, start_ticks=self.start_ticks)

    def started_ms(self) -> int:
        with suppress(*UNSEEN):
            return round(psutil.Process(self.pid).create_time() * 1000)
        return 0

    def cwd(self) -> str:
        with suppress(*UNSEEN):
            return psutil.Process(self.pid).cwd()
        return ""

    def cpu_s(self) -> float:
        with suppress(*UNSEEN):
            times = psutil.Process(self.pid).cpu_times()
            return times.user + times.system
        return 0


class ProcessTable:
    def __init__(self) -> None:
        self.processes: dict[int, Process] = {}
        # The processes whose `program` is set.
        self.recognised: dict[int, Process] = {}
        self._children: defaultdict[int, set[int]] = defaultdict(set)

    def sweep(self, *, thorough: bool = False) -> None:
        now_s, pids = time.monotonic(), set(system.pids())
        agents = {pid for pid, process in self.recognised.items() if process.harness}
        unsure = pids if thorough else (pids - self.processes.keys()) | agents
        for pid in self.processes.keys() - pids:
            # Its children have a new parent.
            unsure |= self._children.get(pid, set())
            self._forget(pid)
        for pid in unsure:
            self._read_stat(pid, now_s)
        for process in self.processes.values():
            if thorough or process.due_s <= now_s:
                self._read_command(process, now_s)

    def find(self, wanted: ProcessIdentity) -> Process | None:
        process = self.processes.get(wanted.pid)
        if process and process.start_ticks != wanted.start_ticks:
            # The pid may have changed hands between two sweeps.
            process = self._read_stat(wanted.pid, time.monotonic())
        is_same = process and process.start_ticks == wanted.start_ticks and wanted.boot_id == system.boot_id()
        return process if is_same else None

    def family(self, process: Process) -> list[Process]:
        """The process and its descendants, parents first."""
        members = [process]
        for member in members:
            if children := self._children.get(member.pid):
                members += [self.processes[pid] for pid in sorted(children) if pid != process.pid]
        return members

    def ancestors(self, process: Process) -> Iterator[Process]:
        """Nearest first."""
        seen = {process.pid}
        while (parent := self.processes.get(process.parent)) and parent.pid not in seen:
            seen.add(parent.pid)
            yield parent
            process = parent

    def is_agent(self, process: Process) -> bool:
        """A script and the native program that it runs are one agent, which is known by the script's process."""
        return bool(process.harness) and not self._is_part_of_parent(process)

    def own_processes(self, agent: Process) -> list[Process]:
        """The processes that are the agent itself, and not its commands. The native one is last."""
        children = (self.processes[pid] for pid in self._children.get(agent.pid, ()))
        return [
            agent,
            *(part for child in children if self._is_part_of_parent(child) for part in self.own_processes(child)),
        ]

    def _is_part_of_parent(self, process: Process) -> bool:
        parent = self.processes.get(process.parent)
        return bool(process.program and parent and parent.program and parent.program.launches(process.program))

    def _read_stat(self, pid: int, now_s: float) -> Process | None:
        known, found = self.processes.get(pid), identity.stat(pid)
        if known and found and (known.parent, known.start_ticks) == (found.parent, found.start_ticks):
            return known
        self._forget(pid)
        if not found:
            return None
        is_same = known and known.start_ticks == found.start_ticks
        process = known if known and is_same else Process(pid, found.parent, found.start_ticks, now_s)
        process.parent = found.parent
        self.processes[pid] = process
        self._children[found.parent].add(pid)
        if process.program:
            self.recognised[pid] = process
        return process

    def _read_command(self, process: Process, now_s: float) -> None:
        pause_s = _FIRST_PAUSE_S + (now_s - process.first_seen_s) * _PAUSE_GROWTH
        process.due_s = now_s + min(pause_s, _LONGEST_PAUSE_S)
        command = system.command_line(process.pid)
        # It is empty for a moment during `exec`, and at the end.
        if not command or hash(command) == process.command_hash:
            return
        process.command_hash = hash(command)
        program = recognise(os.fsdecode(command).rstrip("\0").split("\0"))
        if program and process.program and program.harness is process.program.harness and not program.args:
            return  # It has set its title, which overwrites its arguments.
        process.program = program if program and _is_this_users(process.pid) else None
        self.recognised.pop(process.pid, None)
        if process.program:
            self.recognised[process.pid] = process

    def _forget(self, pid: int) -> None:
        if process := self.processes.pop(pid, None):
            self.recognised.pop(pid, None)
            self._children[process.parent].discard(pid)
            if not self._children[process.parent]:
                del self._children[process.parent]


def _is_this_users(pid: int) -> bool:
    with suppress(*UNSEEN):
        return psutil.Process(pid).uids().real == os.getuid()
    return False
