"""A sandbox on Linux: one bubblewrap for the whole attempt, with the keeper inside it."""

import asyncio
import functools
import marshal
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from supervisor_agents.launch.kept_process import KeptProcess
from supervisor_agents.launch.process import Process
from supervisor_agents.launch.running_sandbox import RunningSandbox
from supervisor_agents.sandbox import bubblewrap
from supervisor_agents.sandbox.plan import OURS, proxy_variables
from supervisor_agents.sandbox.proxy import Streams, join
from supervisor_agents.sandbox.view import Kind
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG
from supervisor_proto.runtime.system.psutil_errors import UNSEEN

_PYTHON = os.path.realpath(sys.executable)
_KEEPER = OURS / "keeper.py"
_START_TIMEOUT_S = 60
_CLOSE_TIMEOUT_S = 2
_LISTENING = "0A"


class BubblewrapSandbox(RunningSandbox):
    _control: socket.socket | None = None
    _bubblewrap: Process | None = None
    _proxy_variables: Mapping[str, str] = {}

    @property
    def is_open(self) -> bool:
        return bool(self._control and self._bubblewrap and self._bubblewrap.exit_code is None)

    async def _open(self) -> None:
        program = shutil.which("bwrap", path=self.plan.trusted_path)
        if not program:
            raise bubblewrap.not_installed()
        self.plan.view.add(Kind.READ, _KEEPER, Path(__file__).with_name("keeper.py"))
        said = await self._try_to_open(program, has_overlays=True)
        if said is not None and bubblewrap.lacks_overlays(said):
            said = await self._try_to_open(program, has_overlays=False)
        if said is not None:
            raise bubblewrap.failure(said, program)

    async def start(
        self, argv: Sequence[str], variables: Mapping[str, str], folder: str, umask: int, streams: Sequence[int]
    ) -> Process:
        process = KeptProcess(self._kill, self._way_in)
        environment = {**self.plan.variables, **self._proxy_variables, **variables}
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        if any("\0" in text for text in [*argv, *environment.values()]):
            raise ValueError("embedded null byte")
        with ExitStack() as theirs:
            request = theirs.enter_context(tempfile.TemporaryFile())
            marshal.dump((list(map(os.fsencode, argv)), encoded, os.fsencode(folder), umask), request)
            request.seek(0)
            self._send(b"run", [request.fileno(), *await process.connect(streams, theirs)])
        await process.until_started(argv[0])
        return process

    def _kill(self) -> None:
        """The keeper exits when this closes, and all else is killed."""
        if self._control:
            self._control.close()
            self._control = None

    async def _close(self) -> None:
        self._kill()
        if self._bubblewrap:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._bubblewrap.wait(), _CLOSE_TIMEOUT_S)
            self._bubblewrap.close()

    async def _way_in(self) -> int:
        """A port on our loopback that leads to the first server in the sandbox."""
        assert self._bubblewrap
        port = await asyncio.to_thread(_first_listening_port, self._bubblewrap.pid)
        listener = socket.create_server(("127.0.0.1", 0))

        async def pass_in(client: Streams) -> None:
            inner = await self._inner_socket()
            await asyncio.get_running_loop().sock_connect(inner, ("127.0.0.1", port))
            server = await asyncio.open_connection(sock=inner)
            try:
                await join(client, server)
            finally:
                server[1].close()

        self._serve(listener, pass_in)
        outer_port: int = listener.getsockname()[1]
        return outer_port

    async def _try_to_open(self, program: str, *, has_overlays: bool) -> str | None:
        """Returns None, or what bubblewrap said of its failure."""
        plan = self.plan
        words = await asyncio.to_thread(
            bubblewrap.arguments, plan.view, plan.folders.temporary, has_overlays=has_overlays
        )
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # The proxy's port is chosen last, so that it is none of the others.
        ports = [*plan.hosts.on_loopback(), 0]
        keeper = [_PYTHON, "-I", "-S", str(_KEEPER), *map(str, [theirs.fileno(), *ports])]
        variables = {name: plan.variables[name] for name in ("HOME", ATTEMPT_TAG)}
        variables |= {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        with tempfile.TemporaryFile() as errors:
            streams = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": errors}
            with theirs:
                self._bubblewrap = await self._spawn(
                    [program, *words, *keeper], cwd="/", env=variables, pass_fds=[theirs.fileno()], **streams
                )
            self._tasks.start(_end_child_if_killed(self._bubblewrap))
            with suppress(TimeoutError):
                if await asyncio.wait_for(self._take_listeners(self._control), _START_TIMEOUT_S):
                    return None
            await self.close()
            errors.seek(0)
            return errors.read(limits.ERROR_MESSAGE_BYTES).decode(errors="replace")

    async def _take_listeners(self, control: socket.socket) -> bool:
        """False if the keeper never got ready."""
        while True:
            label, listener = await _receive(control)
            if not listener:
                return label == b"ready"
            if port := int(label):
                self._serve(listener, functools.partial(self._proxy.relay, port))
            else:
                self._proxy_variables = proxy_variables(listener.getsockname()[1])
                self._serve(listener, self._proxy.serve)

    async def _inner_socket(self) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                self._send(b"socket", [theirs.fileno()])
            _, inner = await _receive(ours)
        if not inner:
            raise ConnectionError("the sandbox has closed")
        inner.setblocking(False)
        return inner

    def _send(self, verb: bytes, descriptors: list[int]) -> None:
        if not self._control:
            raise BrokenPipeError(0, "The sandbox has closed")
        socket.send_fds(self._control, [verb], descriptors)


async def _end_child_if_killed(outer: Process) -> None:
    """Bubblewrap's child first waits for a word from it, and would wait for ever. Until then it shares its group."""
    if await outer.wait() < 0:
        with suppress(ProcessLookupError):
            os.killpg(outer.pid, signal.SIGKILL)


async def _receive(channel: socket.socket) -> tuple[bytes, socket.socket | None]:
    """A message from the keeper, and the socket that came with it. Both are empty if it has gone."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    label, descriptors, _, _ = socket.recv_fds(channel, 16, 1)
    return label, socket.socket(fileno=descriptors[0]) if descriptors else None


def _first_listening_port(bubblewrap_pid: int) -> int:
    """psutil looks only at our own network. Parents come first, since an agent's children may be servers too."""
    with suppress(*UNSEEN):
        for process in psutil.Process(bubblewrap_pid).children(recursive=True):
            folder = Path("/proc", str(process.pid))
            held = {os.path.realpath(each).rpartition("/")[2] for each in (folder / "fd").iterdir()}
            for row in map(str.split, (folder / "net" / "tcp").read_text().splitlines()[1:]):
                address, state, inode = row[1], row[3], row[9]
                if state == _LISTENING and f"socket:[{inode}]" in held:
                    return int(address.partition(":")[2], 16)
    raise ConnectionError("it listens on no port")
