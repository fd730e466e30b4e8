"""The resident wrapper of a lane: python -I -S shim.py WORKER_PID GATE_FD RUN_ID RECORD_PATH KERNEL_LOCK

It is the worker's parent, and starts with every signal blocked. It opens the gate, passes signals on, records the exit
and then ends as the worker did. There is one for each lane, so it imports next to nothing.
"""

import fcntl
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    # `signal` itself would load `enum`, and a megabyte with it.
    import _signal as signal

IMPORT_PATH = "AGENT_SUPERVISOR_IMPORT_PATH"

_RECORD_BYTES = 256
_SI_KERNEL = 0x80
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
# A terminal sends these to its whole foreground group, so the worker has had them already.
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, *_JOB_CONTROL}
_IGNORED_BY_DEFAULT = {signal.SIGCHLD, signal.SIGWINCH, signal.SIGCONT}
_PASSED_ON = {signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGCONT}


def main() -> None:
    worker, gate, run_id, record = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
    os.write(gate, b"go")
    # Whoever reads the worker's pipes must see them close when the worker closes them.
    os.closerange(0, 2)
    # Not up to the limit on descriptors, which on macOS may be infinite.
    os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
    room = _reserve(record + ".new")
    code = os.waitstatus_to_exitcode(_wait_for(worker))
    killer = max(-code, 0)
    try:
        _write_record(record, room, run_id, 128 + killer if killer else code, killer)
    except OSError as error:
        print(f"agent-dispatch: cannot record the exit in {record}: {error.strerror}.", file=sys.stderr, flush=True)
    if killer:
        # So that a shell's loop stops on Ctrl-C, as it would have without us.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _suffer(killer)
    os._exit(128 + killer if killer else code)


def _wait_for(worker: int) -> int:
    # One that the caller ignores, as under nohup, stays ignored.
    heard = {number for number in _PASSED_ON | _FROM_TERMINAL if signal.getsignal(number) != signal.SIG_IGN}
    # macOS drops a signal whose default is to be ignored, even while it is blocked, and `sigwait` would never see it.
    for number in {signal.SIGCHLD, *heard} & _IGNORED_BY_DEFAULT:
        signal.signal(number, lambda *_: None)
    while True:
        pid, status = os.waitpid(worker, os.WNOHANG | os.WUNTRACED)
        if pid and not os.WIFSTOPPED(status):
            return status
        # A shell gives its prompt back only when its own child stops. Elsewhere nobody would wake us again.
        if pid and (foreground := _is_in_foreground()) is not None:
            if foreground or os.WSTOPSIG(status) in _JOB_CONTROL:
                _suffer(os.WSTOPSIG(status))
            continue
        arrived, from_terminal = _next_signal({signal.SIGCHLD, *heard})
        if arrived != signal.SIGCHLD and not (from_terminal and arrived in _FROM_TERMINAL):
            _pass_on(worker, arrived)


def _next_signal(numbers: "set[signal.Signals]") -> tuple[int, bool]:
    # Asked here and not in platforms/, which would cost every lane memory. macOS cannot say who sent a signal.
    if sys.platform == "linux":
        received = signal.sigwaitinfo(numbers)
        return received.si_signo, received.si_code == _SI_KERNEL
    return signal.sigwait(numbers), bool(_is_in_foreground())


def _is_in_foreground() -> bool | None:
    """None if there is no terminal."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return None


def _pass_on(worker: int, number: int) -> None:
    sys.path = os.environ[IMPORT_PATH].split(os.pathsep)
    from contextlib import suppress

    family = [worker]
    # The product may have been moved or removed since this lane began.
    with suppress(ImportError):
        from supervisor_proto.runtime.system import identity

        family = identity.family(worker)
    for pid in family:
        with suppress(OSError):
            os.kill(pid, number)


def _suffer(number: int) -> None:
    """Take a signal's default action: die, or stop until continued."""
    if number not in (signal.SIGKILL, signal.SIGSTOP):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _reserve(path: str) -> int | None:
    """Take the record's room now, since the disk may be full by the time that the worker ends."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        os.write(file, b" " * _RECORD_BYTES)
    except OSError:
        return None
    return file


def _write_record(path: str, room: int | None, run_id: str, exit_code: int, killer: int) -> None:
    ended_ms = time.time_ns() // 1_000_000
    text = f'{{"run_id": "{run_id}", "exit_code": {exit_code}, "signal": {killer}, "ended_ms": {ended_ms}}}\n'
    file = os.open(path + ".new", os.O_WRONLY | os.O_CREAT, 0o600) if room is None else room
    os.pwrite(file, text.encode(), 0)
    # A running kernel puts the exit on disk itself as soon as we are gone. Syncing first would only keep it waiting.
    is_alone = not _is_locked(sys.argv[5])
    if is_alone:
        os.fsync(file)
    os.rename(path + ".new", path)
    if is_alone:
        os.fsync(os.open(os.path.dirname(path), os.O_RDONLY))


def _is_locked(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


if __name__ == "__main__":
    main()
