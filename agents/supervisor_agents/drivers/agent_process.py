"""An agent's process, spoken to in JSON lines. Everything that it started ends with it.

The end of its output does not tell that it has exited, nor the reverse: a child can hold the pipes open, and work on.
So its exit is watched by itself. On exit every process of the attempt is ended, which closes the pipes, and the reader
then learns why from `failure`. An agent that dies before it has been identified has done no work, and the turn has
simply failed. After that nobody knows what it did, and the turn is lost.
"""

import asyncio
import json
import os
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from supervisor_agents.drivers.turn import AgentLost, Turn, TurnFailed
from supervisor_agents.frames import Frame, parse_frame
from supervisor_agents.launch.process import Process
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind

# How long an agent gets to save its session and exit, once its input is closed.
_EXIT_GRACE_S = 2.0
_SIGNAL_GRACE_S = 1.0
# How long its last output is waited for, once it has exited.
_LAST_OUTPUT_S = 1.0

_output_cache: dict[tuple[object, ...], bytes] = {}


class AgentProcess:
    """Get one from `agent_process`."""

    def __init__(self, turn: Turn, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._turn, self._process = turn, process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._name = os.path.basename(turn.start.worker.command)
        self._last_log_lines: deque[str] = deque(maxlen=3)
        self._overflowed = False
        self._tasks = Tasks(lambda error: turn.diagnostic(f"Could not watch the agent: {error!r}"))
        self._stderr_read = self._tasks.start(self._read_stderr())
        self._cleaned_up = self._tasks.start(self._clean_up_after_exit())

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
        if await self._process.wait():
            raise await self.failure()
        return output

    async def listening_port(self) -> int:
        """The TCP port that it serves on. Raises ConnectionError if there is none."""
        return await self._process.listening_port()

    def keep_as_diagnostic(self, line: str) -> None:
        if line.strip():
            self._last_log_lines.append(one_line(line, 300))
            self._turn.diagnostic(line.rstrip())

    async def failure(self) -> Exception:
        """The error to raise once its output has ended."""
        if self._overflowed:
            too_long = f"{self._name} sent a frame of over {limits.AGENT_FRAME_BYTES // limits.MIB} MiB."
            return TurnFailed(too_long, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED)
        await asyncio.wait([self._stderr_read, self._cleaned_up], timeout=_LAST_OUTPUT_S)
        code = self._process.exit_code
        if code is None:
            how = "closed its output"
        else:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        said = f" It last said: {' | '.join(self._last_log_lines)}" if self._last_log_lines else ""
        if self._turn.is_identified:
            return AgentLost(f"{self._name} {how} in mid-turn.{said}")
        return TurnFailed(f"{self._name} {how} before it was ready.{said or ' Check its command and arguments.'}")

    async def end(self, *, finished: bool) -> None:
        try:
            await self.close()
            if finished:
                await asyncio.wait([self._cleaned_up], timeout=_EXIT_GRACE_S)
        finally:
            if not self._cleaned_up.done():
                await self._turn.launcher.end_processes(grace_s=_SIGNAL_GRACE_S)
                if self._process.exit_code is None:  # It has cleared its own environment, and the tag with it.
                    self._process.close()
                await self._cleaned_up
            self._process.close()
            await self._tasks.cancel()

    async def _clean_up_after_exit(self) -> None:
        await self._process.wait()
        # If the program was a script around a native child, that would work on and hold the pipes open.
        await self._turn.launcher.end_processes()
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_S, self._process.close)

    async def _read_stderr(self) -> None:
        while not self._stderr.at_eof():
            with suppress(ValueError):
                self.keep_as_diagnostic((await self._stderr.readline()).decode(errors="replace"))


@asynccontextmanager
async def agent_process(
    turn: Turn, args: Sequence[str], extra_variables: Mapping[str, str] | None = None
) -> AsyncIterator[AgentProcess]:
    """Run the turn's agent. Leaving the block ends every process of the attempt, so run only one at a time."""
    program = turn.start.worker.command
    try:
        process = AgentProcess(turn, await turn.launcher.start([program, *args], variables=extra_variables))
    except OSError as error:
        raise TurnFailed(f"Could not start {program}: {error.strerror}.") from None
    except SupervisorError as error:
        raise TurnFailed(str(error)) from None
    finished = False
    try:
        yield process
        finished = True
    finally:
        await process.end(finished=finished)


async def output_of(turn: Turn, args: Sequence[str]) -> bytes:
    """What the agent's program prints about itself, such as its version. It is cached until the program changes."""
    program = os.stat(turn.start.worker.command)
    key = (turn.start.worker.command, program.st_ino, program.st_ctime_ns, *args)
    if key not in _output_cache:
        async with agent_process(turn, args) as process:
            _output_cache[key] = await process.read_to_end()
    return _output_cache[key]
