"""Starting a server on first use: the starter's half and the server's half. Neither needs gRPC loaded."""

import fcntl
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from supervisor_proto.runtime.errors import BadStateFile, Busy, ServiceLost, SupervisorError, error_for
from supervisor_proto.runtime.limits import MIB
from supervisor_proto.runtime.system import crash_points
from supervisor_proto.runtime.system.environment import OUTLIVES_ATTEMPT
from supervisor_proto.runtime.system.paths import StatePaths

# Tells a new server which call it was started for, so that it can get ready for that at once.
FIRST_CALL = "AGENT_SUPERVISOR_FIRST_CALL"

# All that a server takes from the shell that happens to start it.
_INHERITED_NAMES = {"HOME", "PATH", "LANG", "LOGNAME", "USER", "TZ", "XDG_CONFIG_HOME", "PYTHONUSERBASE"}
_INHERITED_NAMES |= {"SSL_CERT_FILE", "SSL_CERT_DIR", "AGENT_SUPERVISOR_KEEP", crash_points.VARIABLE}
_INHERITED_NAMES |= {f"AGENT_SWITCHBOARD_{name}" for name in ("DONE_EXPIRE", "COLD_AFTER", "AGENTS_MAX_BYTES")}
# For a notify command that shows something on the desktop.
_INHERITED_NAMES |= {"DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"}
_INHERITED_PREFIXES = ("LC_", "OTEL_", "AGENT_SUPERVISOR_IDLE", "AGENT_SWITCHBOARD_IDLE_")

_START_TIMEOUT_S = 120
_PREDECESSOR_TIMEOUT_S = 45
_LOG_ROTATE_BYTES = 10 * MIB


def is_listening(paths: StatePaths, name: str) -> bool:
    if not paths.folder.is_dir():
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(os.fspath(paths.socket(name))) == 0


def ensure_running(paths: StatePaths, name: str, module: str, first_call: str = "") -> bool:
    """Return once the server is listening: True if this call started it. `first_call` is the method that waits."""
    if is_listening(paths, name):
        return False
    paths.create_folder()
    # Starters take turns, so that twenty clients at once launch one process.
    with open(paths.folder / "start.lock", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if is_listening(paths, name):
            return False
        try:
            launch(paths, name, module, {FIRST_CALL: first_call})
        except Busy:
            # A starter that was killed gave up its turn while its server was still starting.
            if is_listening(paths, name):
                return False
            raise
    return True


def launch(paths: StatePaths, name: str, module: str, settings: Mapping[str, str]) -> None:
    """Return once it is listening. `settings` are variables that it needs beyond those that every server gets."""
    variables = {
        variable: value
        for variable, value in os.environ.items()
        if variable in _INHERITED_NAMES or variable.startswith(_INHERITED_PREFIXES)
    } | dict(settings)
    if paths.log.exists() and paths.log.stat().st_size > _LOG_ROTATE_BYTES:
        paths.log.replace(paths.log.with_suffix(".1"))
    with open(paths.log, "ab") as log:
        # -P and the working directory keep a repository's own grpc.py from being imported.
        launcher = subprocess.Popen(
            [sys.executable, "-P", "-m", module, paths.database],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=variables | {OUTLIVES_ATTEMPT: name, "GRPC_ENABLE_FORK_SUPPORT": "0", "GRPC_VERBOSITY": "ERROR"},
            start_new_session=True,
            umask=0o022,
        )
    with launcher:
        assert launcher.stdout
        waiting = select.poll()
        waiting.register(launcher.stdout)
        report = launcher.stdout.readline() if waiting.poll(_START_TIMEOUT_S * 1000) else b""
    if not report:
        raise ServiceLost(f"The {name} did not start. See {paths.log}.")
    if refusal := json.loads(report):
        raise error_for(refusal["reason"], refusal["message"])


def run_daemon(name: str, serve: Callable[[StatePaths, Callable[[], None]], None], *, lock: bool = True) -> None:
    """The main of a module that `ensure_running` launches. `serve` calls its second argument once it is listening.

    With --foreground after the state file it stays attached, as a service manager expects. A server on a TCP
    port needs no `lock`, since only one can bind it.
    """
    paths = StatePaths(Path(sys.argv[1]))
    if "--foreground" not in sys.argv[2:] and os.fork():
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    _raise_descriptor_limit()
    try:
        paths.create_folder()
        if lock:
            take_lock(paths, name)
        serve(paths, lambda: _report({}))
    except SupervisorError as error:
        print(error, file=sys.stderr)
        _report({"reason": error.reason, "message": str(error)})
        sys.exit(2)


def _report(refusal: dict[str, object]) -> None:
    try:
        os.write(sys.stdout.fileno(), json.dumps(refusal).encode() + b"\n")
    except BrokenPipeError:
        print("The client that started this process has gone.", file=sys.stderr)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and then refuses anything above this.
    wanted = 10240 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def take_lock(paths: StatePaths, name: str) -> None:
    """Held until the process ends. Without it a second server would silently take over the socket's path."""
    try:
        lock = os.open(paths.lock(name), os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise BadStateFile(f"Cannot use {error.filename}: {error.strerror}. Choose another --state.") from None
    deadline = time.monotonic() + _PREDECESSOR_TIMEOUT_S
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # A holder that is not listening is still draining.
            if is_listening(paths, name) or time.monotonic() > deadline:
                raise Busy(f"Another {name} holds {paths.database}. See {paths.log}.") from None
            time.sleep(0.02)
