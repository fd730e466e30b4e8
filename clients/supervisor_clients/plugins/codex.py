"""Codex: a Stop hook, and the entry in config.toml without which Codex skips it in silence."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from supervisor_clients.plugins import installing
from supervisor_clients.plugins.installing import Changes
from supervisor_proto.runtime.errors import EngineNotReady, InvalidArgument
from supervisor_proto.runtime.version import __version__

_ANSWER_TIMEOUT_S = 60


def install(project: Path | None, state: str | None) -> Changes:
    changes, config, command = Changes(), _read_config(), installing.hook_command("codex", state)
    hook = {"type": "command", "command": command, "timeout": installing.HOOK_TIMEOUT_S}
    installing.set_hooks(changes, _hooks_path(project), {"Stop": {"hooks": [hook]}})
    if not shutil.which("codex"):
        changes.notes.append(
            "NOT TRUSTED YET, so Codex will skip it: codex is not on PATH. Install that, and run this again."
        )
    elif not (listed := _as_codex_lists_it(project, command)):
        changes.notes.append(
            "NOT TRUSTED YET: Codex does not load this project. Trust it in Codex, and run this again."
        )
    else:
        trust = _table(_table(_table(config, "hooks"), "state"), listed["key"], bare=False)
        trust["trusted_hash"] = listed["currentHash"]
        changes.put(_home() / "config.toml", tomlkit.dumps(config))
        changes.notes.append("Codex skips a hook until it is trusted, so this one is now trusted in its config.toml.")
    return changes


def uninstall(project: Path | None) -> Changes:
    changes, config, path = Changes(), _read_config(), _hooks_path(project)
    groups = installing.read_settings(path).get("hooks", {}).get("Stop", [])
    places = [index for index, group in enumerate(groups) if installing.has_our_hook({"hooks": {"Stop": [group]}})]
    installing.set_hooks(changes, path, {})
    trusted = config.get("hooks", {}).get("state", {})
    if places and (ours := f"{path}:stop:{places[0]}:0") in trusted:
        del trusted[ours]
        # Trust goes by position, and the hooks after ours have each moved up one.
        for index in range(places[0] + 1, len(groups)):
            for key in [key for key in trusted if key.startswith(f"{path}:stop:{index}:")]:
                trusted[key.replace(f":stop:{index}:", f":stop:{index - 1}:")] = trusted.pop(key)
        changes.put(_home() / "config.toml", tomlkit.dumps(config))
    return changes


def is_installed() -> bool:
    return any(installing.has_our_hook(installing.read_settings(_hooks_path(each))) for each in (None, Path.cwd()))


def _home() -> Path:
    return Path(os.path.realpath(os.environ.get("CODEX_HOME") or Path.home() / ".codex"))


def _hooks_path(project: Path | None) -> Path:
    return (project / ".codex" if project else _home()) / "hooks.json"


def _read_config() -> tomlkit.TOMLDocument:
    path = _home() / "config.toml"
    try:
        return tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    except (TOMLKitError, UnicodeError) as error:
        raise InvalidArgument(f"{path} is not valid TOML ({error}). Mend it first. Nothing was changed.") from None


def _table(parent: Any, key: str, *, bare: bool = True) -> Any:
    if key not in parent:
        parent[key] = tomlkit.table(is_super_table=bare)
    return parent[key]


def _as_codex_lists_it(project: Path | None, command: str) -> dict[str, str] | None:
    """Only Codex knows the hash that it will look for."""
    _home().mkdir(parents=True, exist_ok=True)
    frames = [
        {
            "id": 1,
            "method": "initialize",
            "params": {"clientInfo": {"name": "agent-supervisor", "version": __version__}},
        },
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(project or _home())]}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["codex", "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as codex:
        assert codex.stdin and codex.stdout
        # It leaves when its input closes.
        deadline = threading.Timer(_ANSWER_TIMEOUT_S, codex.stdin.close)
        deadline.start()
        try:
            codex.stdin.write("".join(json.dumps(frame) + "\n" for frame in frames))
            codex.stdin.flush()
            answer = next(frame for frame in map(json.loads, codex.stdout) if frame.get("id") == 2)
            hooks = [hook for folder in answer["result"]["data"] for hook in folder["hooks"]]
        except (OSError, ValueError, KeyError, StopIteration):
            raise EngineNotReady(
                "Codex would not list its hooks, so ours is not trusted yet. Trust it in /hooks."
            ) from None
        finally:
            deadline.cancel()
    ours = (
        hook for hook in hooks if (hook.get("command"), hook.get("sourcePath")) == (command, str(_hooks_path(project)))
    )
    return next(ours, None)
