"""A repository's AGENTS.md, for the engines that read only through our tools."""

import os
import uuid
from collections.abc import Sequence

from supervisor_agents.drivers.turn import Turn
from supervisor_agents.frames import to_text
from supervisor_proto.v1.common_pb2 import ToolCall

_NAMES = ("AGENTS.override.md", "AGENTS.md")


async def read_instructions(turn: Turn, other_names: Sequence[str] = ()) -> str:
    """The text of at most one file in each folder, from the top of the repository down to the root.

    Each is read by the `read_file` tool, so that it is journaled. A file that is not there is not asked for.
    """
    if not any(tool.name == "read_file" for tool in turn.manifest.tools):
        return ""
    parts = []
    for path in _paths(turn, [*_NAMES, *other_names]):
        call = ToolCall(call_id=f"instructions-{uuid.uuid4().hex}", tool="read_file", arguments=to_text({"path": path}))
        answer = await turn.call_tool(call)
        if answer.ok:
            parts.append(f"The repository's instructions in {path}:\n<instructions>\n{answer.text}\n</instructions>")
        else:
            turn.notice(f"The instructions in {path} are left out: {answer.text}")
    return "\n\n".join(parts)


def _paths(turn: Turn, names: Sequence[str]) -> list[str]:
    paths = []
    for folder in turn.context.folders:
        present = [folder / name for name in names if os.path.isfile(folder / name)]
        paths += [os.path.relpath(path, turn.manifest.root) for path in present[:1]]
    return paths
