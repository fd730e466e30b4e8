"""An agent's process, spoken to in JSON lines. Everything that it started ends with it."""

import asyncio
import json
import os
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import psutil

from supervisor_agents.drivers.turn import AgentLost, Turn, TurnFailed
from supervisor_agents.frames import Frame, parse_frame
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.environment import attempt_variables, umask_of
from supervisor_proto.runtime.system.processes import end_tagged
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind

# Time to save its session and leave, once its input is closed.
_EXIT_GRACE_S = 2.0
_SIGNAL_GRACE_S = 1.0
_LAST_OUTPUT_S = 1.0

_outputs: dict[tuple[object, ...], bytes] = {}


class _Protocol(asyncio.subprocess.SubprocessStreamProtocol):
    """Tells of the exit itself. `Process.wait` also waits for the pipes, which a child may hold open."""

    def __init__(self) -> None:
        super().__init__(limit=limits.AGENT_FRAME_BYTES, loop=asyncio.get_running_loop())
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class AgentProcess:
    """Also a transport for `acp.connection.Connection`."""

    def __init__(self, turn: Turn, transport: asyncio.SubprocessTransport, protocol: _Protocol) -> None:
        assert protocol.stdin and protocol.stdout and protocol.stderr
        self._turn, self._transport, self._exited = turn, transport, protocol.exited
        self._stdin, self._stdout, self._stderr = protocol.stdin, protocol.stdout, protocol.stderr
        self._name = os.path.basename(turn.start.worker.command)
        self._last_words: deque[str] = deque(maxlen=3)
        self._overflowed = False
        self._tasks = Tasks(lambda error: turn.diagnostic(f"Could not watch the agent: {error!r}"))
        self._stderr_read = self._tasks.start(self._read_stderr())
        self._swept = self._tasks.start(self._sweep_after_exit())

    async def send(self, message: Frame) -> None:
        # A dead agent is noticed by the reader, which can say more about it.
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Frame | None:
        """None at the end of its output, which `failure` explains."""
        while True:
            await self._turn.outbox.drain()
            try:
                line = await self._stdout.readline()
            except ValueError:
                self._overflowed = True
                return None
            if not line:
                return None
            if (frame := parse_frame(line)) is not None:
                return frame
            self.keep_as_diagnostic(line.decode(errors="replace"))

    async def close(self) -> None:
        self._stdin.close()

    async def read_to_end(self) -> bytes:
        """For a run that prints one thing and exits."""
        await self.close()
        output = await self._stdout.read()
        await self._exited.wait()
        if self._transport.get_returncode():
            raise await self.failure()
        return output

    async def listening_port(self) -> int:
        """The TCP port that it serves on. Raises ConnectionError if there is none."""
        return await asyncio.to_thread(_listening_port, self._transport.get_pid())

    def keep_as_diagnostic(self, line: str) -> None:
        if line.strip():
            self._last_words.append(one_line(line, 300))
            self._turn.diagnostic(line.rstrip())

    async def failure(self) -> Exception:
        if self._overflowed:
            too_long = f"{self._name} sent a frame of over {limits.AGENT_FRAME_BYTES // limits.MIB} MiB."
            return TurnFailed(too_long, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED)
        await asyncio.wait([self._stderr_read, self._swept], timeout=_LAST_OUTPUT_S)
        code = self._transport.get_returncode()
        how = (
            "closed its output"
            if code is None
            else f"was killed by signal {-code}"
            if code < 0
            else f"exited with code {code}"
        )
        said = f" It last said: {' | '.join(self._last_words)}" if self._last_words else ""
        if self._turn.is_identified:
            return AgentLost(f"{self._name} {how} in mid-turn.{said}")
        return TurnFailed(f"{self._name} {how} before it was ready.{said or ' Check its command and arguments.'}")

    async def end(self, *, finished: bool) -> None:
        try:
            await self.close()
            if finished:
                await asyncio.wait([self._swept], timeout=_EXIT_GRACE_S)
        finally:
            if not self._swept.done():
                await asyncio.to_thread(end_tagged, [self._turn.start.attempt_id], grace_s=_SIGNAL_GRACE_S)
                if not self._exited.is_set():  # It has cleared its own environment, and the tag with it.
                    self._transport.kill()
                await self._swept
            self._transport.close()
            await self._tasks.cancel()

    async def _sweep_after_exit(self) -> None:
        await self._exited.wait()
        # A launcher's native child would otherwise work on, and hold the pipes open.
        await asyncio.to_thread(end_tagged, [self._turn.start.attempt_id])
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_S, self._transport.close)

    async def _read_stderr(self) -> None:
        while not self._stderr.at_eof():
            with suppress(ValueError):
                self.keep_as_diagnostic((await self._stderr.readline()).decode(errors="replace"))


def _listening_port(pid: int) -> int:
    with suppress(psutil.Error):
        launched = psutil.Process(pid)
        # The program may be a launcher. Parents come before their children, which may be servers too.
        for process in [launched, *launched.children(recursive=True)]:
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    return connection.laddr[1]
    raise ConnectionError("it listens on no port")


@asynccontextmanager
async def agent_process(
    turn: Turn, args: Sequence[str], extra_variables: Mapping[str, str] | None = None
) -> AsyncIterator[AgentProcess]:
    """Run the turn's agent. One at a time: leaving ends every process of the attempt."""
    start = turn.start
    variables = attempt_variables(start.environment, start.attempt_id, turn.manifest.root) | dict(extra_variables or {})
    try:
        transport, protocol = await asyncio.get_running_loop().subprocess_exec(
            _Protocol,
            start.worker.command,
            *args,
            cwd=turn.manifest.root,
            env=variables,
            umask=umask_of(start.environment),
            start_new_session=True,
        )
    except OSError as error:
        raise TurnFailed(f"Could not start {start.worker.command}: {error.strerror}.") from None
    process = AgentProcess(turn, transport, protocol)
    finished = False
    try:
        yield process
        finished = True
    finally:
        await process.end(finished=finished)


async def output_of(turn: Turn, args: Sequence[str]) -> bytes:
    """What the agent's program prints about itself. Asked once for each build of it."""
    program = os.stat(turn.start.worker.command)
    key = (turn.start.worker.command, program.st_ino, program.st_ctime_ns, *args)
    if key not in _outputs:
        async with agent_process(turn, args) as process:
            _outputs[key] = await process.read_to_end()
    return _outputs[key]
