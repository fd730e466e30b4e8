"""The TUI's only source: the bridge, run as its child."""

import asyncio
import itertools
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

from supervisor_clients.display.shapes import Json
from supervisor_proto.runtime.text import one_line

_EXIT_TIMEOUT_S = 10


class Refused(Exception):
    """The bridge answered with an error, worded for a person."""


class Bridge:
    def __init__(self, process: asyncio.subprocess.Process, stderr: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._frames, self._stderr = process, process.stdin, process.stdout, stderr
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}

    async def call(self, method: str, **params: Any) -> Json:
        """Is answered only while `listen` runs."""
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        self._requests.write(json.dumps(request).encode() + b"\n")
        response = await answer
        if "error" in response:
            raise Refused(response["error"]["message"])
        result: Json = response["result"]
        return result

    async def listen(self, on_event: Callable[[str, str, Json], None]) -> str:
        """`on_event` gets the type, the session and the payload. Returns when the bridge ends, with why."""
        while (line := await self._frames.readline()).endswith(b"\n"):
            frame = json.loads(line)
            if "id" not in frame:
                on_event(frame["params"]["type"], frame["params"]["session_id"], frame["params"]["payload"])
            # Answers come in order, which also places the one to a line that was too long to have its id read.
            elif not (answer := self._waiting.pop(frame["id"] or min(self._waiting))).done():
                answer.set_result(frame)
            # Lines that are already here are read without a pause, which would starve the keyboard.
            await asyncio.sleep(0)
        code = await self._process.wait()
        self._stderr.seek(0)
        last_words = one_line(self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2], 200)
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"The bridge {how}{last_words and f' ({last_words})'}."


@asynccontextmanager
async def started_bridge(argv: list[str], settings_fd: int) -> AsyncIterator[Bridge]:
    # An earlier bridge has read it to its end.
    os.lseek(settings_fd, 0, os.SEEK_SET)
    with tempfile.TemporaryFile() as stderr:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            pass_fds=[settings_fd],
            # Out of reach of the terminal's signals: it ends when its input does, however this process goes.
            start_new_session=True,
            # A whole conversation comes as one line.
            limit=sys.maxsize // 2,
        )
        try:
            yield Bridge(process, stderr)
        finally:
            assert process.stdin
            process.stdin.close()
            try:
                await asyncio.wait_for(process.communicate(), _EXIT_TIMEOUT_S)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
