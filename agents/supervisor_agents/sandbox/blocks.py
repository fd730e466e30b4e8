"""The record of what a sandbox refused during one attempt. It is a file, so it outlives a service that crashes.

The proxy sees each host that it refuses. A refused write is seen by nobody but the program that tried it, so those are
read from what commands print. A program that says nothing of one is missed.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format

from supervisor_agents.sandbox.hosts import WEB_PORTS
from supervisor_agents.sandbox.plan import Plan
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.sandbox_pb2 import BLOCK_KIND_HOST, BLOCK_KIND_READ, BLOCK_KIND_WRITE, Block

_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_MISSING = re.compile(r"no such file or directory|ENOENT|Directory nonexistent", re.IGNORECASE)
# In quotes, or after a space and up to a colon, as a shell prints it, or else up to the next space.
_PATH = re.compile(r"""['"`‘]((?:\.\.)?/[^'"`’]+)['"`’]|(?<= )((?:\.\.)?/[^:'"]+)(?=: )|(?<= )(/[^\s:'"]+)""")  # noqa: RUF001
# Said by a program that ignores the proxy.
_UNRESOLVED = re.compile(r"(?:resolve host(?:name|:)|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)) ([a-z0-9][a-z0-9.-]{0,252})")
_LINE_CHARS = 1000


class Blocks:
    def __init__(self, file: Path) -> None:
        self._file = file
        # How often anything has been refused, and that count when each block last happened, by its line in the file.
        self.count = 0
        self._last_seen: dict[str, int] = {}

    def since(self, count: int) -> list[Block]:
        return [text_format.Parse(line, Block()) for line, at in self._last_seen.items() if at > count]

    def note_host(self, host: str, port: int) -> Block:
        name = f"[{host}]" if ":" in host else host
        target = name if port in WEB_PORTS and host != "localhost" else f"{name}:{port}"
        return self._note(Block(kind=BLOCK_KIND_HOST, target=target, allow=target))

    def note_output(self, output: str, root: str, plan: Plan) -> None:
        for line in (line[:_LINE_CHARS] for line in output.splitlines()):
            if (unresolved := _UNRESOLVED.search(line)) and not plan.hosts.allows(unresolved[1], 443):
                self.note_host(unresolved[1], 443)
            is_read_only = bool(_READ_ONLY.search(line))
            named = _PATH.findall(line) if is_read_only or _MISSING.search(line) else []
            if named and "\0" not in line:
                path = Path(os.path.normpath(os.path.join(root, "".join(named[-1]))))
                self._note_path(path, plan, is_read_only=is_read_only)

    def _note_path(self, path: Path, plan: Plan, *, is_read_only: bool) -> None:
        exists = os.path.exists(path)
        nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
        if is_read_only or (not exists and nearest == path.parent and plan.is_hidden(nearest)):
            self._note(Block(kind=BLOCK_KIND_WRITE, target=storable(str(path)), allow=storable(str(nearest))))
        elif exists and plan.is_hidden(path):
            needed = plan.needed_to_use(path)
            self._note(Block(kind=BLOCK_KIND_READ, target=storable(str(path)), allow=storable(str(needed))))

    def _note(self, block: Block) -> Block:
        line = text_format.MessageToString(block, as_one_line=True, as_utf8=False)
        is_new = line not in self._last_seen
        if is_new and len(self._last_seen) >= limits.SANDBOX_BLOCKS:
            return block
        if is_new:
            with suppress(OSError), self._file.open("a") as file:
                file.write(f"{line}\n")
        self.count += 1
        self._last_seen[line] = self.count
        return block


def recorded(file: Path) -> list[Block]:
    # A last line that has no end was cut short by a crash.
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [text_format.Parse(line, Block()) for line in dict.fromkeys(lines)]
