"""The first process in a sandbox. It starts the others, so that all of an attempt's commands share one localhost.

It runs by itself under `python -I -S`, and imports little, since every sandbox waits for it. As process 1 it cannot be
signalled from inside, and all else is killed when it exits. It exits when its socket to the launcher closes, so nothing
outlives a launcher that dies, however early.

Its arguments are that socket and the ports to listen on, with 0 for the proxy's. It hands each listening socket out,
and says "ready". After that each message brings file descriptors:

    socket   a socket, on which to hand out an unconnected one of the sandbox's network
    run      a file with the request, a pipe for the answers, and the three standard streams. The answers are two lines:
             0 or the errno of a failure to start, and then the exit code.
"""

import _socket
import marshal
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    # The usual module loads `enum`, which would nearly double the time that Python takes to start.
    import _signal as signal

_DESCRIPTOR_BYTES = 4
_MOST_DESCRIPTORS = 5


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    control = _socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(control.fileno(), False)
    for port in map(int, sys.argv[2:]):
        _listen(control, _socket.AF_INET, "127.0.0.1", port)
        if port:
            _listen(control, _socket.AF_INET6, "::1", port)
    control.send(b"ready")

    child_ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    answers_by_pid: dict[int, int] = {}
    while True:
        ready, _, _ = select.select([control.fileno(), child_ended], [], [])
        if child_ended in ready:
            os.read(child_ended, 4096)
            _reap(answers_by_pid)
        if control.fileno() in ready:
            verb, descriptors = _receive(control)
            if not verb:
                return
            if verb == b"run":
                _run(descriptors, answers_by_pid)
            else:
                _hand_out(_socket.socket(fileno=descriptors[0]), _socket.socket())


def _listen(control: _socket.socket, family: int, address: str, port: int) -> None:
    try:
        listener = _socket.socket(family)
        listener.bind((address, port))
        listener.listen(_socket.SOMAXCONN)
    except OSError:
        # There is no IPv6, or the port is one that only root may use. The proxy still leads there.
        return
    _hand_out(control, listener, b"%d" % port)


def _hand_out(channel: _socket.socket, given: _socket.socket, label: bytes = b"-") -> None:
    rights = given.fileno().to_bytes(_DESCRIPTOR_BYTES, sys.byteorder)
    channel.sendmsg([label], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    given.close()


def _receive(control: _socket.socket) -> tuple[bytes, list[int]]:
    room = _socket.CMSG_SPACE(_DESCRIPTOR_BYTES * _MOST_DESCRIPTORS)
    verb, extras, _, _ = control.recvmsg(16, room, _socket.MSG_CMSG_CLOEXEC)
    return verb, [descriptor for _, _, data in extras for descriptor in memoryview(data).cast("i")]


def _run(descriptors: list[int], answers_by_pid: dict[int, int]) -> None:
    request, answers, *streams = descriptors
    with open(request, "rb") as file:
        argv, variables, folder, umask = marshal.load(file)
    # Not posix_spawn, which in conda's Python cannot start a session. The pipe closes by itself at a successful exec.
    outcome, failure = os.pipe()
    try:
        pid = os.fork()
    except OSError as error:
        pid = -1
        _answer(failure, error.errno or 1)
    if pid == 0:
        try:
            _become(argv, variables, folder, umask, streams)
        except OSError as error:
            _answer(failure, error.errno or 1)
        finally:
            os._exit(127)
    for descriptor in (failure, *streams):
        os.close(descriptor)
    with open(outcome, "rb") as file:
        error_number = int(file.read() or 0)
    _answer(answers, error_number)
    if error_number:
        os.close(answers)
    else:
        answers_by_pid[pid] = answers


def _become(argv: list[bytes], variables: dict[bytes, bytes], folder: bytes, umask: int, streams: list[int]) -> None:
    os.setsid()
    os.chdir(folder)
    os.umask(umask)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    if os.isatty(0):
        # Opening a terminal makes it the new session's own, which a shell needs for job control.
        os.dup2(os.open("/proc/self/fd/0", os.O_RDWR), 0)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(argv[0], argv, variables)


def _reap(answers_by_pid: dict[int, int]) -> None:
    """Orphans too."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in answers_by_pid:
            _answer(answers_by_pid[pid], os.waitstatus_to_exitcode(status))
            os.close(answers_by_pid.pop(pid))


def _answer(answers: int, number: int) -> None:
    try:
        os.write(answers, b"%d\n" % number)
    except OSError:
        return


if __name__ == "__main__":
    main()
