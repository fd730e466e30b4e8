"""A sandbox that is open: bubblewrap with the keeper inside it, and the proxy that serves it."""

import asyncio
import functools
import marshal
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from supervisor_agents.launch.process import Process
from supervisor_agents.sandbox import bubblewrap, logins
from supervisor_agents.sandbox.blocks import Blocks
from supervisor_agents.sandbox.plan import OURS, Plan, proxy_variables
from supervisor_agents.sandbox.proxy import Proxy, Streams, join
from supervisor_agents.sandbox.view import Kind
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG

# Starts a program outside the sandbox, given its command line, its variables, its stderr and a descriptor to inherit.
Spawn = Callable[[Sequence[str], Mapping[str, str], int, int], Awaitable[Process]]

_PYTHON = os.path.realpath(sys.executable)
_KEEPER = OURS / "keeper.py"
_START_TIMEOUT_S = 60
_CLOSE_TIMEOUT_S = 2
_LISTENING = "0A"


class RunningSandbox:
    def __init__(self, plan: Plan, blocks: Blocks, users_proxies: Mapping[str, str]) -> None:
        self.plan = plan
        self._proxy = Proxy(plan.hosts, blocks, users_proxies)
        self._proxy_variables: Mapping[str, str] = {}
        self._tasks = Tasks(lambda error: None)
        self._listeners = ExitStack()
        self._control: socket.socket | None = None
        self._bubblewrap: Process | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._control and self._bubblewrap and self._bubblewrap.exit_code is None)

    async def open(self, program: str, spawn: Spawn) -> None:
        """`program` is bubblewrap. Raises EngineNotReady."""
        self.plan.view.add(Kind.READ, _KEEPER, Path(__file__).with_name("keeper.py"))
        said = await self._try_to_open(program, spawn, has_overlays=True)
        if said is not None and bubblewrap.lacks_overlays(said):
            said = await self._try_to_open(program, spawn, has_overlays=False)
        if said is not None:
            raise bubblewrap.failure(said, program)
        if self.plan.logins:
            logins.lend(self.plan.folders.logins, self.plan.logins)
            self._tasks.start(self._keep_logins_in_step())

    async def start(
        self, argv: Sequence[str], variables: Mapping[str, str], folder: str, umask: int, streams: Sequence[int]
    ) -> Process:
        """Each of the three streams is a file descriptor, PIPE or DEVNULL."""
        process = _SandboxedProcess(self)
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

    def kill(self) -> None:
        """The keeper exits when this closes, and all else is killed."""
        if self._control:
            self._control.close()
            self._control = None

    async def close(self) -> None:
        self.kill()
        await self._tasks.cancel()
        self._listeners.close()
        if self._bubblewrap:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._bubblewrap.wait(), _CLOSE_TIMEOUT_S)
            self._bubblewrap.close()
        logins.compare(self.plan.logins)

    async def way_in(self) -> int:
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

    async def _try_to_open(self, program: str, spawn: Spawn, *, has_overlays: bool) -> str | None:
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
            with theirs:
                self._bubblewrap = await spawn([program, *words, *keeper], variables, errors.fileno(), theirs.fileno())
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

    def _serve(self, listener: socket.socket, handle: Callable[[Streams], Awaitable[None]]) -> None:
        async def serve_one(connection: socket.socket) -> None:
            try:
                client = await asyncio.open_connection(sock=connection)
                try:
                    await handle(client)
                finally:
                    client[1].close()
            finally:
                self._proxy.room.release()

        async def accept() -> None:
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                await self._proxy.room.acquire()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._tasks.start(serve_one(connection))

        self._listeners.enter_context(listener).setblocking(False)
        self._tasks.start(accept())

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

    async def _keep_logins_in_step(self) -> None:
        while True:
            await asyncio.sleep(logins.COMPARE_EVERY_S)
            logins.compare(self.plan.logins)


class _SandboxedProcess:
    """A child of the keeper's, which tells us how it starts and ends."""

    def __init__(self, sandbox: RunningSandbox) -> None:
        self._sandbox = sandbox
        self.pid = 0
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout: asyncio.StreamReader | None = None
        self.stderr: asyncio.StreamReader | None = None
        self._answers = asyncio.StreamReader()
        self._transports: list[asyncio.BaseTransport] = []
        self._exit: asyncio.Task[int] | None = None

    @property
    def exit_code(self) -> int | None:
        return self._exit.result() if self._exit and self._exit.done() else None

    async def connect(self, streams: Sequence[int], theirs: ExitStack) -> list[int]:
        """The descriptors for the keeper: that for its answers, and then the streams. `theirs` closes our copies."""
        descriptors = [await self._pipe_to(self._answers, theirs)]
        for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
            if stream == DEVNULL:
                descriptors.append(os.open(os.devnull, os.O_RDWR))
                theirs.callback(os.close, descriptors[-1])
            elif stream != PIPE:
                descriptors.append(stream)
            elif name == "stdin":
                descriptors.append(await self._pipe_from_us(theirs))
            else:
                setattr(self, name, asyncio.StreamReader(limits.AGENT_FRAME_BYTES))
                descriptors.append(await self._pipe_to(getattr(self, name), theirs))
        return descriptors

    async def until_started(self, program: str) -> None:
        said = await self._answers.readline()
        if said != b"0\n":
            self._close_pipes()
            number = int(said or 0)
            raise OSError(number, os.strerror(number) if number else "The sandbox has closed", program)
        self._exit = asyncio.create_task(self._read_exit_code())

    async def wait(self) -> int:
        assert self._exit
        return await asyncio.shield(self._exit)

    def close(self) -> None:
        if self.exit_code is None:
            self._sandbox.kill()
        self._close_pipes()

    async def listening_port(self) -> int:
        return await self._sandbox.way_in()

    async def _read_exit_code(self) -> int:
        """With no answer, the sandbox has closed and killed it."""
        return int(await self._answers.readline() or -signal.SIGKILL)

    async def _pipe_to(self, reader: asyncio.StreamReader, theirs: ExitStack) -> int:
        read_end, write_end = os.pipe()
        theirs.callback(os.close, write_end)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(read_end, "rb", 0)
        )
        self._transports.append(transport)
        return write_end

    async def _pipe_from_us(self, theirs: ExitStack) -> int:
        read_end, write_end = os.pipe()
        theirs.callback(os.close, read_end)
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(write_end, "wb", 0)
        )
        self._transports.append(transport)
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        return read_end

    def _close_pipes(self) -> None:
        for transport in self._transports:
            transport.close()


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
    with suppress(psutil.Error, OSError):
        for process in psutil.Process(bubblewrap_pid).children(recursive=True):
            folder = Path("/proc", str(process.pid))
            held = {os.path.realpath(each).rpartition("/")[2] for each in (folder / "fd").iterdir()}
            for row in map(str.split, (folder / "net" / "tcp").read_text().splitlines()[1:]):
                address, state, inode = row[1], row[3], row[9]
                if state == _LISTENING and f"socket:[{inode}]" in held:
                    return int(address.partition(":")[2], 16)
    raise ConnectionError("it listens on no port")
