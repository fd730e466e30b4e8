"""Claude Code: the hooks and commands of the marketplace plugin beside this file, put straight into its settings."""

import json
import os
from contextlib import suppress
from pathlib import Path

from supervisor_clients.plugins.installing import Changes, has_our_hook, hook_command, read_settings, set_hooks

_PLUGIN = Path(__file__).with_name("claude-code")


def install(project: Path | None, state: str | None) -> Changes:
    changes, settings = Changes(), _settings_path(project)
    groups = {
        event: group for event, (group,) in json.loads((_PLUGIN / "hooks" / "hooks.json").read_bytes())["hooks"].items()
    }
    for group in groups.values():
        group["hooks"][0]["command"] = hook_command("claude-code", state)
    set_hooks(changes, settings, groups)
    for source in sorted((_PLUGIN / "commands").iterdir()):
        changes.put(settings.parent / "commands" / "supervisor" / source.name, source.read_text(encoding="utf-8"))
    changes.notes.append("New Claude Code sessions are judged, and have /supervisor:status, :goal, :retry and :train.")
    return changes


def uninstall(project: Path | None) -> Changes:
    changes, settings = Changes(), _settings_path(project)
    set_hooks(changes, settings, {})
    folder = settings.parent / "commands" / "supervisor"
    for source in sorted((_PLUGIN / "commands").iterdir()):
        changes.put(folder / source.name, None)
    with suppress(OSError):
        folder.rmdir()
    return changes


def is_installed() -> bool:
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    return any(has_our_hook(read_settings(_settings_path(each))) for each in (None, project))


def _settings_path(project: Path | None) -> Path:
    if project:
        return project / ".claude" / "settings.json"
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
