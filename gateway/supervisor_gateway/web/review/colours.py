"""Whole files with syntax colour, by Pygments.

A hunk cannot be coloured alone, since it may begin inside a string. And a lexer can take for ever over an odd file,
holding Python's lock meanwhile. So whole files are coloured in a process of their own, which is given a deadline.
"""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.v1.diffs_pb2 import FileDiff

_PROCESSES = 2
# A line of JSON holds a whole file, with a class for each token.
_ANSWER_BYTES = 32 * limits.DIFF_SOURCE_BYTES


class Colours:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_PROCESSES)

    async def of_files(self, files: Sequence[FileDiff]) -> list[Json]:
        """Each version is a list of lines, and a line is a list of [class, text]. One that took too long is plain."""
        answers: list[Json] = [{"path": file.path, "old": None, "new": None} for file in files]
        wanted = []
        for file, answer in zip(files, answers, strict=True):
            # Only a removed line is taken from the old version.
            if file.old.HasField("text") and file.deletions:
                wanted.append((answer, "old", file.old_path or file.path, file.old.text))
            if file.new.HasField("text"):
                wanted.append((answer, "new", file.path, file.new.text))
        async with self._turns:
            coloured = await _in_a_process([(path, text) for _, _, path, text in wanted]) if wanted else []
        for position, (answer, side, _, text) in enumerate(wanted):
            is_coloured = position < len(coloured)
            answer[side] = coloured[position] if is_coloured else [[["", line]] for line in lines_of(text)]
        return answers


def lines_of(text: str) -> list[str]:
    """As Git counts them."""
    return text.removesuffix("\n").split("\n") if text else []


async def _in_a_process(files: list[tuple[str, str]]) -> list[object]:
    """As many as were finished in time."""
    pipe = asyncio.subprocess.PIPE
    argv = [sys.executable, "-P", "-m", f"{__package__}.lexing"]
    process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, limit=_ANSWER_BYTES)
    assert process.stdin and process.stdout
    finished: list[object] = []
    try:
        with suppress(TimeoutError, ValueError):
            async with asyncio.timeout(limits.COLOUR_SECONDS):
                process.stdin.write(json.dumps(files).encode())
                process.stdin.close()
                async for line in process.stdout:
                    finished.append(json.loads(line))
                await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return finished
