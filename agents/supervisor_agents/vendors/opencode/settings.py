"""OpenCode's config files.

Left to load a repository's config, it runs the plugins there, installs packages, and writes files of its own into the
worktree. So that is off, and what it should have of the repository's is read here and passed with our own.

Even then it imports the repository's plugin files, which runs their top-level code, and no switch stops that. All that
can be done is to say so, and to keep an agent that may only edit from writing one.
"""

import functools
import json
import os
import re
from pathlib import Path
from typing import Any

import json5

from supervisor_agents.drivers import front_matter
from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.drivers.providers import KEYS_OF_PROVIDERS
from supervisor_agents.frames import Frame, list_at, merged, table_at, text_at
from supervisor_proto.runtime.text import one_line

_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
# Each of these is passed on in a way of its own, or means nothing without a terminal.
_HANDLED_KEYS = {
    *("$schema", "permission", "tools", "agent", "mode", "default_agent", "command", "instructions", "skills"),
    *("theme", "keybinds", "tui", "autoupdate"),
}
_EFFORT_KEYS = ("variant", "reasoningEffort", "textVerbosity", "thinking", "temperature", "top_p")
_BUILT_IN_AGENTS = ("build", "plan", "title")
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")


def for_turn(context: AgentContext, given: Frame) -> str:
    """For OPENCODE_CONFIG_CONTENT. `given` is what the user has in that variable."""
    config = merged(_repository_settings(context), given)
    additions: Frame = {
        "agent": {"title": {"disable": True}},
        "experimental": {"continue_loop_on_deny": True},
        "instructions": [*list_at(config, "instructions"), *_instruction_files(context)],
    }
    if context.is_confined:
        additions["agent"] |= _subagents(context)
    if skill_folders := _skill_folders(context):
        # This list replaces the user's.
        additions["skills"] = {"paths": [*list_at(_user_settings(context), "skills", "paths"), *skill_folders]}
    if text_at(_user_settings(context), "default_agent") == "plan":
        # In its terminal a person leaves plan mode with a key. Here nobody could.
        additions["default_agent"] = "build"
    return json.dumps(merged(config, additions))


def configs_in(folders: list[Path]) -> list[Frame]:
    return [_read(folder / name) for folder in folders for name in _FILES]


def could_run_a_program(context: AgentContext, path: str) -> bool:
    """Whether a file written at this path could run a program in the next turn. Writing it then counts as a command."""
    names = context.names_in_path(path)
    is_plugin = ".opencode" in names and bool(names & {"plugin", "plugins"})
    return is_plugin or bool(names & {"opencode.json", "opencode.jsonc"})


def effective(context: AgentContext) -> Frame:
    """The user's settings, with what it is given of the repository's."""
    return merged(_user_settings(context), _repository_settings(context))


def endpoint(context: AgentContext) -> str:
    config = effective(context)
    provider = (context.model or text_at(config, "model")).partition("/")[0]
    url = text_at(config, "provider", provider, "options", "baseURL")
    return re.sub(r"\{env:([^}]+)\}", lambda found: context.variables.get(found[1], ""), url)


def has_login(context: AgentContext) -> bool:
    logins = context.user_folder("XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json"
    has_key = any(context.variables.get(name) for name in ["OPENCODE_API_KEY", *KEYS_OF_PROVIDERS])
    return has_key or os.path.exists(logins) or bool(table_at(_user_settings(context), "provider"))


def warnings(context: AgentContext) -> list[str]:
    left_out, others = [], []
    for path in [folder / name for folder in context.checkout_folders for name in _FILES]:
        if _parsed(read_text(path)) is None:
            others.append(
                f"{context.display_path(path)} is not a JSON object, so its denials and other settings do not apply."
            )
        elif keys := sorted(_read(path).keys() - _HANDLED_KEYS):
            left_out.append(f"{context.display_path(path)} ({one_line(', '.join(keys))})")
    left_out += map(context.display_path, _programs(context, "plugin"))
    is_listed = any(config.get("plugin") or config.get("plugins") for config in configs_in(context.checkout_folders))
    if (is_listed or _programs(context, "plugin")) and not context.repo_settings:
        others.append("OpenCode still imports the repository's plugins, which runs their top-level code.")
    if tools := [context.display_path(path) for path in _programs(context, "tool")]:
        others.append(f"OpenCode will run without the repository's own tools, even with --repo-settings: {tools[0]}.")
    others += context.warn_of_utf_16("OpenCode", [*_INSTRUCTION_FILES, ".opencode/command*/**/*.md"])
    return [*context.warn_of_left_out("OpenCode", left_out), *others]


def _user_settings(context: AgentContext) -> Frame:
    folder = context.user_folder("XDG_CONFIG_HOME", ".config") / "opencode"
    paths = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    paths.append(Path(context.variables.get("OPENCODE_CONFIG", "")))
    configs = [*map(_read, paths), _parsed(context.variables.get("OPENCODE_CONFIG_CONTENT", "")) or {}]
    return functools.reduce(merged, configs)


def _repository_settings(context: AgentContext) -> Frame:
    config: Frame = {}
    plugins = [path.as_uri() for path in _programs(context, "plugin")]
    for path in [folder / name for folder in context.checkout_folders for name in _FILES]:
        found = _read(path)
        build = table_at(found, "agent", "build")
        effort = {key: build[key] for key in _EFFORT_KEYS if key in build and _is_literal(json.dumps(build[key]))}
        if effort:
            config = merged(config, {"agent": {"build": effort}})
        if context.repo_settings:
            config = merged(config, {key: value for key, value in found.items() if key not in _HANDLED_KEYS})
            plugins += [_plugin_from(path.parent, plugin) for plugin in list_at(found, "plugin")]
    return config | {"plugin": plugins} if context.repo_settings else config


def _subagents(context: AgentContext) -> Frame:
    agents: Frame = {}
    for config in configs_in(context.checkout_folders):
        agents |= table_at(config, "agent")
    for path in (context.find_all(".opencode/agent/*.md") | context.find_all(".opencode/agents/*.md")).values():
        keys, body = front_matter.split(read_text(path))
        agents[path.stem] = keys | {"prompt": body.strip()}
    # Through JSON, since front matter can hold a date.
    plain: Frame = json.loads(json.dumps(agents, default=str))
    return {name: agent for name, agent in plain.items() if name not in _BUILT_IN_AGENTS}


def _plugin_from(folder: Path, plugin: Any) -> Any:
    is_relative_path = isinstance(plugin, str) and plugin.startswith(".")
    return (folder / plugin).as_uri() if is_relative_path else plugin


def _programs(context: AgentContext, kind: str) -> list[Path]:
    patterns = [f".opencode/{folder}/*.{ending}" for folder in (kind, f"{kind}s") for ending in ("js", "ts")]
    return [path for folder in context.checkout_folders for each in patterns for path in sorted(folder.glob(each))]


def _instruction_files(context: AgentContext) -> list[str]:
    paths: list[Path] = []
    # As when it is run by hand, the first of these names that any folder has is used in all of them.
    for name in _INSTRUCTION_FILES:
        paths = paths or [path for folder in context.folders if (path := context.find(folder / name))]
    for config in configs_in(context.checkout_folders):
        for pattern in filter(_stays_inside, list_at(config, "instructions")):
            paths += context.find_all(os.path.normpath(pattern)).values()
    return [str(path) for path in dict.fromkeys(paths) if read_text(path) and _is_literal(str(path))]


def _skill_folders(context: AgentContext) -> list[str]:
    """It finds .claude/skills and .agents/skills by itself, but only in the worktree."""
    names = [".opencode/skill", ".opencode/skills"]
    for config in configs_in(context.checkout_folders):
        names += filter(_stays_inside, list_at(config, "skills", "paths"))
    # A later skill replaces an earlier one of its name.
    folders = [
        folder / name for folder in dict.fromkeys([*context.checkout_folders, *context.folders]) for name in names
    ]
    return [str(folder) for folder in folders if os.path.isdir(folder) and _is_literal(str(folder))]


def _stays_inside(pattern: Any) -> bool:
    if not isinstance(pattern, str) or "\0" in pattern or "://" in pattern:
        return False
    parts = Path(pattern).parts
    # Python's glob refuses "**" as a part of a name.
    is_glob = all(part == "**" or "**" not in part for part in parts)
    return bool(parts) and is_glob and not pattern.startswith(("/", "~")) and ".." not in parts


def _is_literal(text: str) -> bool:
    """False if OpenCode would replace a part of the text with a file's content or a variable's value."""
    return "{file:" not in text and "{env:" not in text


def _read(path: Path) -> Frame:
    return _parsed(read_text(path)) or {}


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> Frame | None:
    """None if it is not an object. Comments and trailing commas are allowed. The parser is slow, hence the cache."""
    try:
        config = json5.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return config if isinstance(config, dict) else None
