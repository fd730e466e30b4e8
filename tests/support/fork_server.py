"""Starts our commands by forking a Python that has already imported their libraries.

A command spends 200 ms on importing gRPC and 30 ms on our own code, and the tests run well over a thousand. A forked
one is still a real process that runs the installed script, with its own arguments, environment, folder, files and
session. No hand-written module of ours is loaded before the fork. What differs is its parent, and that `ps` shows
the server's command line and environment for it.
"""

import gc
import importlib
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

# Not agent-dispatch, which gives its worker the environment that the system shows for it.
PROGRAMS = {"agent-supervisor", "switchboard", "paper-trader"}
LIBRARIES = ["click", "dataclasses", "difflib", "grpc", "hashlib", "json", "psutil", "shlex", "tomllib", "uuid"]
# Python and gRPC read such variables as they load, so a command that sets one differently cannot be forked.
READ_AT_START = ("LANG", "LC_", "TZ", "PYTHON", "GRPC_")
ENVIRONMENT = {"LANG": "C.UTF-8"}


class ForkServer:
    def __enter__(self):
        self._requests, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, "-P", __file__]
            self._server = subprocess.Popen(argv, stdin=theirs, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
        return self

    def __exit__(self, *_):
        self._requests.close()
        self._server.wait()

    def can_start(self, argv, env):
        read_at_start = {name: value for name, value in env.items() if name.startswith(READ_AT_START)}
        return Path(argv[0]).name in PROGRAMS and read_at_start == ENVIRONMENT

    def start(self, argv, streams, cwd, env):
        """`streams` are its stdin, stdout and stderr."""
        ours, theirs = Pipe()
        with theirs:
            socket.send_fds(self._requests, [b"."], [each.fileno() for each in (theirs, *streams)])
        ours.send(([os.fspath(each) for each in argv], cwd, env))
        return ForkedProcess(ours)


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, reports):
        self._reports = reports
        self.pid = reports.recv()
        self.returncode = None

    def poll(self, timeout=0):
        if self.returncode is None and self._reports.poll(timeout):
            with self._reports:
                self.returncode = self._reports.recv()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(f"pid {self.pid}", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _import_libraries():
    stubs = importlib.import_module("supervisor_proto.v1")
    for name in [*LIBRARIES, *(f"{stubs.__name__}.{each.name}" for each in pkgutil.iter_modules(stubs.__path__))]:
        importlib.import_module(name)
    # A collection would touch every object, and so copy the pages that a fork shares.
    gc.freeze()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_for_each_request():
    """Returns only in a fork, with the descriptors that were sent."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for each in descriptors:
                os.close(each)
    sys.exit()


def _run_command(channel, *streams):
    """This process stays as the command's parent, to report its exit code."""
    reports = Connection(channel)
    argv, cwd, env = reports.recv()
    if command := os.fork():
        reports.send(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)

    os.setsid()
    with reports:
        reports.send(os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv
    runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    _import_libraries()
    _run_command(*_fork_for_each_request())
