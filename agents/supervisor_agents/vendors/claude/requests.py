"""What Claude Code asks of us in mid-turn: permission to use a tool, and the hook that it calls before some tools."""

import os
from pathlib import Path
from typing import Any

from supervisor_agents.drivers.context import UNKNOWN_DIRECTORY
from supervisor_agents.drivers.permissions import kind_for_paths
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.files.allowed import AllowedPaths
from supervisor_agents.files.diffs import unified_diff
from supervisor_agents.frames import Frame, dig, frames_at, text_at, to_text
from supervisor_agents.vendors.claude import extensions, settings
from supervisor_agents.vendors.claude.instructions import Instructions
from supervisor_proto.v1.common_pb2 import (
    TOOL_KIND_COMMAND,
    TOOL_KIND_READ,
    TOOL_KIND_UNSPECIFIED,
    TOOL_KIND_WRITE,
    ToolKind,
)
from supervisor_proto.v1.engine_pb2 import PermissionRequest

KINDS = {
    **dict.fromkeys(["Read", "Glob", "Grep"], TOOL_KIND_READ),
    **dict.fromkeys(["Write", "Edit", "MultiEdit", "NotebookEdit"], TOOL_KIND_WRITE),
    "Bash": TOOL_KIND_COMMAND,
}
HOOKS = {"PreToolUse": [{"matcher": "|".join([*KINDS, "AskUserQuestion"]), "hookCallbackIds": ["before-tool"]}]}

_ANSWER_FOLLOWS = "Your question has been passed on. The user's next message answers it."


class Requests:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._instructions = Instructions(turn.context)
        # Each call's folder, by its id. The shell stays where the last command left it, and only the hook says where.
        self._directories: dict[str, str] = {}

    async def answer(self, request: Any) -> Frame | None:
        """None for a kind of request that is not supported."""
        match text_at(request, "subtype"):
            case "hook_callback":
                return self._before_tool(dig(request, "input"))
            case "can_use_tool":
                answer = await self._turn.ask_permission(self._permission_request(request))
                if answer.ok:
                    return {"behavior": "allow", "updatedInput": dig(request, "input")}
                return {"behavior": "deny", "message": answer.text}
        return None

    def _before_tool(self, use: Any) -> Frame:
        tool, directory = text_at(use, "tool_name"), text_at(use, "cwd")
        self._directories[text_at(use, "tool_use_id")] = directory
        output: Frame = {"hookEventName": "PreToolUse"}
        if tool == "AskUserQuestion":
            self._turn.record_questions(frames_at(use, "tool_input", "questions"))
            output |= {"permissionDecision": "deny", "permissionDecisionReason": _ANSWER_FOLLOWS}
            return {"continue": False, "stopReason": _ANSWER_FOLLOWS, "hookSpecificOutput": output}
        if named := _path_in(dig(use, "tool_input")):
            path = os.path.join(directory, named)
            if self._is_credential_outside_root(path):
                output["permissionDecision"] = "ask"
            elif instructions := self._instructions.on_reaching(path):
                output["additionalContext"] = instructions
        return {"hookSpecificOutput": output}

    def _is_credential_outside_root(self, path: str) -> bool:
        """Whether the path is a credential that is in the repository but outside the root.

        Claude Code was given the whole repository so that it finds CLAUDE.md, and would read such a file unasked.
        """
        context, real = self._turn.context, Path(os.path.realpath(path))
        is_outside_root = real.is_relative_to(context.top) and not real.is_relative_to(context.root)
        return is_outside_root and kind_for_paths(self._turn, TOOL_KIND_READ, [path]) != TOOL_KIND_READ

    def _permission_request(self, asked: Any) -> PermissionRequest:
        tool, arguments, call_id = text_at(asked, "tool_name"), dig(asked, "input"), text_at(asked, "tool_use_id")
        path, directory = _path_in(arguments), self._directories.pop(call_id, "")
        request = PermissionRequest(call_id=call_id, tool=tool, summary=to_text(arguments))
        if tool == "Bash":
            request.kind, request.summary = TOOL_KIND_COMMAND, text_at(arguments, "command")
            request.directory = self._turn.context.directory_for_request(directory or UNKNOWN_DIRECTORY)
        elif tool == "Skill" and text_at(asked, "decision_reason_type") != "rule":
            # It asks about a skill that grants tools, each of which it still has to ask about.
            request.kind = TOOL_KIND_READ
        elif tool in KINDS and path:
            request.kind = self._kind_for(tool, path if path.startswith("~") else os.path.join(directory, path))
        if tool == "Write":
            diff = unified_diff(path, None, text_at(arguments, "content"))
            request.summary = f"The whole content of {path} becomes:\n{diff}"
        elif tool == "Edit":
            old, new = text_at(arguments, "old_string"), text_at(arguments, "new_string")
            diff = unified_diff(path, f"{old}\n", f"{new}\n")
            request.summary = f"At every occurrence:\n{diff}" if dig(arguments, "replace_all") else diff
        return request

    def _kind_for(self, tool: str, path: str) -> ToolKind.ValueType:
        context = self._turn.context
        if KINDS[tool] == TOOL_KIND_WRITE and settings.could_run_a_program(context, path):
            return TOOL_KIND_UNSPECIFIED
        if tool == "Read" and os.path.isabs(path):
            skills = [
                AllowedPaths(folder, self._turn.start.private_paths) for folder in extensions.skill_folders(context)
            ]
            if any(skill.allows(os.path.realpath(path)) for skill in skills):
                return TOOL_KIND_READ
        return kind_for_paths(self._turn, KINDS[tool], [path])


def _path_in(arguments: Any) -> str:
    path = text_at(arguments, "file_path") or text_at(arguments, "notebook_path") or text_at(arguments, "path")
    # No file has such a name, and Python's path functions raise on it.
    return "" if "\0" in path else path
