"""Starting a worker behind a gate, which opens only once the kernel has recorded the lane."""

import errno
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NoReturn

from supervisor_clients.dispatch import shim
from supervisor_proto.runtime.errors import SupervisorError, error_for
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, OUTLIVES_ATTEMPT
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.text import visible
from supervisor_proto.v1.errors_pb2 import ErrorReason
from supervisor_proto.v1.lanes_pb2 import AdmitLaneRequest

_ADMIT_TIMEOUT_S = 60


def run_lane(paths: StatePaths, request: AdmitLaneRequest, argv: Sequence[str], log: int | None) -> NoReturn:
    """Become the lane's wrapper, or raise the refusal with nothing started."""
    # They stay blocked across the exec. One that came just after admission would otherwise orphan the worker.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child_exit = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gate, gate_key = os.pipe()
    if not (worker := os.fork()):
        os.close(gate_key)
        signal.signal(signal.SIGCHLD, on_child_exit)
        _become_worker(gate, argv, mask, log)
    os.close(gate)

    # Only now, since gRPC does not survive a fork.
    from supervisor_proto.runtime.client import Client

    lane = request.lane
    try:
        for record, pid in [(lane.worker, worker), (lane.watch.worker, worker), (lane.wrapper, os.getpid())]:
            if found := identity.identify(pid):
                record.CopyFrom(found)
        Client(paths.database).lanes.AdmitLane(request, timeout=_ADMIT_TIMEOUT_S)
    except BaseException:
        os.close(gate_key)
        os.waitpid(worker, 0)
        raise
    crash_point("before_gate")
    if log is not None:
        os.dup2(log, 2)
    os.set_inheritable(gate_key, True)
    arguments = [
        str(worker),
        str(gate_key),
        lane.run_id,
        str(paths.exit_record(lane.run_id)),
        str(paths.lock("kernel")),
    ]
    variables = {OUTLIVES_ATTEMPT: "lane", shim.IMPORT_PATH: os.pathsep.join(sys.path)}
    os.execve(sys.executable, [sys.executable, "-I", "-S", shim.__file__, *arguments], variables)


def detached(become_wrapper: Callable[[], NoReturn]) -> None:
    """Run the lane in a session of its own. Return once the worker has begun, or raise the refusal."""
    outcome, held_until_exec = os.pipe()
    if not (child := os.fork()):
        try:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            _keep_descriptors_from_the_worker()
            become_wrapper()
        except Exception as error:
            reason = error.reason if isinstance(error, SupervisorError) else SupervisorError.reason
            os.write(held_until_exec, f"{reason} {error}".encode())
        finally:
            os._exit(1)
    os.close(held_until_exec)
    with open(outcome, encoding="utf-8") as pipe:
        number, _, message = pipe.read().partition(" ")
    if number:
        os.waitpid(child, 0)
        raise error_for(ErrorReason.ValueType(int(number)), message)


def _keep_descriptors_from_the_worker() -> None:
    """Or a detached lane would hold open a pipe that its caller's caller is reading to the end."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            with suppress(OSError):
                os.set_inheritable(descriptor, False)


def _become_worker(gate: int, argv: Sequence[str], mask: Iterable[int], log: int | None) -> NoReturn:
    if not os.read(gate, 2):
        os._exit(0)
    if log is not None:
        os.dup2(log, 1)
        os.dup2(log, 2)
    variables = system.initial_environment()
    # A lane that an agent starts under our supervision stands on its own, and does not end with that attempt.
    if variables.pop(os.fsencode(ATTEMPT_TAG), None):
        variables[os.fsencode(OUTLIVES_ATTEMPT)] = b"lane"
    # Undo what Python did when it started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        if number != signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        try:
            os.execvpe(argv[0], list(argv), variables)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        # A script with no #! line, which a shell would run itself.
        os.execve("/bin/sh", ["sh", shutil.which(argv[0]) or argv[0], *argv[1:]], variables)
    except OSError as error:
        with suppress(OSError):
            os.write(2, visible(f"agent-dispatch: cannot start {argv[0]}: {error.strerror}.\n").encode())
        os._exit(127 if error.errno in (errno.ENOENT, errno.ENOTDIR) else 126)
