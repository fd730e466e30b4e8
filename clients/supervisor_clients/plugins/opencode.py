"""OpenCode: one plugin file, which it loads with no registration."""

import json
from pathlib import Path

from supervisor_clients.plugins.installing import Changes, our_command
from supervisor_proto.runtime.system.paths import user_folder


def install(project: Path | None, state: str | None) -> Changes:
    source = Path(__file__).with_name("opencode.js").read_text(encoding="utf-8")
    changes = Changes(notes=["New OpenCode sessions are judged, and have /supervisor, :goal, :retry and :train."])
    changes.notes.append(
        "`opencode run` exits before it can be sent back. For unattended work, use "
        "`agent-supervisor run --agent opencode PROMPT`."
    )
    changes.put(_plugin_path(project), source.replace('["agent-supervisor"]', json.dumps(our_command(state)), 1))
    return changes


def uninstall(project: Path | None) -> Changes:
    changes = Changes()
    changes.put(_plugin_path(project), None)
    return changes


def is_installed() -> bool:
    return any(_plugin_path(each).exists() for each in (None, Path()))


def _plugin_path(project: Path | None) -> Path:
    return (
        (project / ".opencode" if project else user_folder().with_name("opencode")) / "plugins" / "agent-supervisor.js"
    )
