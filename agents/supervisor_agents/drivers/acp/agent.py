"""What the Agent Client Protocol leaves to each agent. An agent's engine.py overrides what differs for it."""

import re
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from supervisor_agents.drivers.acp.titles import command_in_title
from supervisor_agents.drivers.agent_process import AgentProcess
from supervisor_agents.drivers.context import Command
from supervisor_agents.drivers.faults import Fault
from supervisor_agents.drivers.permissions import kind_for_paths
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.files.diffs import unified_diff
from supervisor_agents.frames import Frame, dig, frames_at, text_at, to_text
from supervisor_proto.v1.common_pb2 import (
    TOOL_KIND_COMMAND,
    TOOL_KIND_READ,
    TOOL_KIND_UNSPECIFIED,
    TOOL_KIND_WRITE,
    ToolKind,
    Usage,
)
from supervisor_proto.v1.engine_pb2 import PermissionRequest

# "429 Slow down", as OpenAI's libraries put it, or "status: 429", or Google's JSON.
_STATUS = re.compile(r"(?:^|error: |status(?: code)?:? |\"code\": ?)([45]\d\d)\b", re.IGNORECASE)
_KINDS = {
    **dict.fromkeys(["read", "search", "think"], TOOL_KIND_READ),
    **dict.fromkeys(["edit", "delete", "move"], TOOL_KIND_WRITE),
    "execute": TOOL_KIND_COMMAND,
}
# ACP does not define a tool's arguments. These are the names that agents use for a command's folder.
_DIRECTORY_KEYS = ("workdir", "cwd", "directory", "dir_path")


def kind_of(call: Frame) -> ToolKind.ValueType:
    return _KINDS.get(text_at(call, "kind"), TOOL_KIND_UNSPECIFIED)


def paths_in(call: Frame) -> list[str]:
    return [text_at(part, "path") for part in [*frames_at(call, "locations"), *_diffs_in(call)]]


def _diffs_in(call: Frame) -> list[Frame]:
    return [part for part in frames_at(call, "content") if part.get("type") == "diff"]


class AcpAgent:
    """The defaults suit an agent that follows the protocol. A new object is made for each turn."""

    # What makes its program speak ACP.
    arguments: tuple[str, ...] = ()
    # The flag that names its model, if it cannot be told that over ACP.
    model_flag = ""
    # Methods that it calls though we did not offer them, and that need nothing done.
    ignored_requests: tuple[str, ...] = ()

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    def variables(self) -> dict[str, str]:
        """The variables to add to its environment."""
        return {}

    @asynccontextmanager
    async def around_prompt(self, process: AgentProcess, session_id: str) -> AsyncIterator[None]:
        """Entered before the prompt is sent, and left after its answer. For talking to the agent outside ACP."""
        yield

    def request(self) -> str | None:
        """What to send in place of the prompt, if that names a command."""
        return None

    def note_tool_call(self, update: Frame) -> None:
        """Called with each update of a tool call."""

    async def permission_request(self, call: Frame) -> PermissionRequest:
        """What to ask the kernel. `call` holds all the updates of the tool call so far, merged."""
        request = PermissionRequest(call_id=call["toolCallId"], tool=text_at(call, "kind") or "other")
        kind = kind_of(call)
        if kind == TOOL_KIND_COMMAND and (found := self.command_in(call)):
            request.kind, request.summary = kind, found.text
            request.directory = self.turn.context.directory_for_request(found.directory)
            return request

        if kind != TOOL_KIND_COMMAND:
            request.kind = kind_for_paths(self.turn, kind, paths_in(call))
        shown = [
            unified_diff(text_at(diff, "path"), text_at(diff, "oldText") or None, text_at(diff, "newText"))
            for diff in _diffs_in(call)
        ]
        request.summary = "\n".join(shown or [text_at(call, "title"), to_text(call.get("rawInput", {}))])
        return request

    def command_in(self, call: Frame) -> Command | None:
        """The shell command that a call would run. None if it cannot be told exactly."""
        command = dig(call, "rawInput", "command")
        if not (command and isinstance(command, str | list)):
            # Gemini CLI may be run by its path, with no preset.
            return command_in_title(call, self.turn.manifest.root)
        directory = next(filter(None, (text_at(call, "rawInput", key) for key in _DIRECTORY_KEYS)), "")
        return Command(command if isinstance(command, str) else shlex.join(map(str, command)), directory)

    def usage_so_far(self, session_id: str) -> Usage | None:
        """The session's totals, for an agent whose protocol lacks them."""
        return None

    async def fault(self, said: str, code: int) -> Fault:
        """The model's failure behind a JSON-RPC error. ACP has no codes for those."""
        if 400 <= code <= 599:
            return Fault(said, code)
        stated = _STATUS.search(said)
        return Fault(said, int(stated[1]) if stated else 0)
