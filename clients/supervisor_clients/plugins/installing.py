"""What every installer needs: our own absolute command, and edits that leave the rest of a settings file alone."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.files import replace_file

Json = dict[str, Any]

# A goal's check runs inside the hook.
HOOK_TIMEOUT_S = (limits.GOAL_CHECK_MS + limits.JUDGE_TIMEOUT_MS_MAX) // 1000 + 60


@dataclass
class Changes:
    """What an install or an uninstall did."""

    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def put(self, path: Path, text: str | None) -> None:
        """Write the file, or with None remove it."""
        if text is None and path.exists():
            path.unlink()
        elif text is not None and (not path.exists() or path.read_bytes() != text.encode()):
            replace_file(path, text)
        else:
            return
        self.files.append(str(path))


def our_command(state: str | None) -> list[str]:
    """Absolute, since a runtime's PATH may not be the shell's."""
    script = Path(sys.executable).with_name("agent-supervisor")
    started_as = shutil.which(sys.argv[0]) if Path(sys.argv[0]).name == script.name else None
    program = started_as or (script.exists() and str(script))
    start = [os.path.abspath(program)] if program else [sys.executable, "-P", "-m", "supervisor_clients.cli"]
    return [*start, *(["--state", os.path.abspath(state)] if state else [])]


def hook_command(runtime: str, state: str | None) -> str:
    return shlex.join([*our_command(state), "hook", runtime])


def read_settings(path: Path) -> Json:
    try:
        settings = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InvalidArgument(f"{path} is not valid JSON ({error}). Mend it first. Nothing was changed.") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(groups, list) for groups in hooks.values()):
        raise InvalidArgument(f"{path} does not hold its hooks as an object of lists. Nothing was changed.")
    return dict(settings)


def has_our_hook(settings: Json) -> bool:
    return any(map(_is_ours, settings.get("hooks", {}).get("Stop", [])))


def set_hooks(changes: Changes, path: Path, groups: Mapping[str, Json]) -> None:
    """Make `groups`, by event, our only hooks in the file. Each keeps its place, since Codex trusts by position."""
    settings = read_settings(path)
    before, hooks = json.dumps(settings), settings.setdefault("hooks", {})
    for event in dict.fromkeys([*hooks, *groups]):
        listed = hooks.get(event, [])
        place = next((index for index, group in enumerate(listed) if _is_ours(group)), len(listed))
        kept = [group for group in listed if not _is_ours(group)]
        kept[place:place] = [groups[event]] if event in groups else []
        if kept:
            hooks[event] = kept
        elif listed:
            del hooks[event]
    if not hooks:
        del settings["hooks"]
    if json.dumps(settings) != before:
        changes.put(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")


def _is_ours(group: Any) -> bool:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    commands = [str(hook.get("command")) for hook in hooks if isinstance(hook, dict)] if isinstance(hooks, list) else []
    return len(commands) == 1 and bool(
        re.search(r"(agent-supervisor|supervisor_clients\.cli)\b.* hook [\w-]+$", commands[0])
    )
