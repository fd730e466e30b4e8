"""Claude Code's settings.

It loads a repository's settings whole or not at all, and loads them again when they change, so an agent that may edit
could give itself a hook. It is therefore told to load the user's alone. What it should have of the repository's is read
here, once for each turn, and passed with our own.
"""

import os
import re
from pathlib import Path
from typing import Any

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.files.polling import read_small
from supervisor_agents.frames import Frame, dig, list_at, table_at
from supervisor_proto.runtime.text import one_line

# The plugin that holds the repository's commands and skills.
PLUGIN = "project"
# An "ask" rule beats every "allow" rule, a command's `allowed-tools`, and a hook that allows a tool before its use.
ASKED_TOOLS = [
    *("Write", "Edit", "MultiEdit", "NotebookEdit", "Bash", "Monitor", "WebFetch", "WebSearch", "EnterWorktree"),
    "mcp__*",
]

_FILES = (".claude/settings.json", ".claude/settings.local.json")
# A key that is not known to be harmless counts as one that can run a program.
_HARMLESS_KEYS = {
    *("model", "effortLevel", "alwaysThinkingEnabled", "language", "claudeMdExcludes", "respectGitignore"),
    *("attribution", "includeCoAuthoredBy", "includeGitInstructions"),
}
_NEVER_PASSED = {"$schema", "permissions"}
_PATH_RULE = re.compile(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((?!//|~)(.+)\)")
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY")


def user_folder(context: AgentContext) -> Path:
    return context.user_folder("CLAUDE_CONFIG_DIR", ".claude")


def for_turn(context: AgentContext, variables: dict[str, str], *, with_repository: bool) -> Frame:
    """The value of `--settings`. It has the repository's "deny" and "ask" rules even if `with_repository` is off."""
    settings = _repository_settings(context) if with_repository else {}
    # In its sandbox, a command would run whatever the rules say about asking. Inside ours, that one only gets in the
    # way.
    own_sandbox = {"enabled": False} if context.is_confined else {"autoAllowBashIfSandboxed": False}
    return settings | {
        "permissions": {"ask": [*ASKED_TOOLS, *_rules(context, "ask")], "deny": _rules(context, "deny")},
        "sandbox": table_at(settings, "sandbox") | own_sandbox,
        # It cannot ask about a command's embedded shell, and would drop the whole prompt.
        "disableSkillShellExecution": True,
        "env": table_at(settings, "env") | variables,
    }


def mcp_servers(context: AgentContext) -> Frame:
    if not context.repo_settings:
        return {}
    servers: Frame = {}
    for folder in context.checkout_folders:
        servers |= table_at(read_small(f"{folder}/.mcp.json"), "mcpServers")
    disabled = list_at(_repository_settings(context), "disabledMcpjsonServers")
    disabled += list_at(_user_settings(context), "disabledMcpjsonServers")
    return {name: server for name, server in servers.items() if name not in disabled}


def could_run_a_program(context: AgentContext, path: str) -> bool:
    """Whether a file written at this path could run a program in the next turn. Writing it then counts as a command."""
    is_loaded = context.repo_settings and context.checkout == context.top
    return is_loaded and bool(context.names_in_path(path) & {".claude", ".mcp.json"})


def without_permission_hooks(hooks: Any) -> Frame:
    """A PermissionRequest hook would answer in our place."""
    return {event: each for event, each in table_at(hooks).items() if event != "PermissionRequest"}


def endpoint(context: AgentContext) -> str:
    chosen = cloud(context)
    return str(_variables(context).get(f"ANTHROPIC_{chosen}_BASE_URL" if chosen else "ANTHROPIC_BASE_URL", ""))


def left_out(context: AgentContext) -> list[str]:
    """The repository's settings that need --repo-settings."""
    names = []
    for path in _root_settings_files(context):
        if keys := sorted(_read(path).keys() - _HARMLESS_KEYS - _NEVER_PASSED):
            names.append(f"{context.display_path(path)} ({one_line(', '.join(keys))})")
    with_servers = [folder / ".mcp.json" for folder in context.checkout_folders]
    return names + [context.display_path(path) for path in with_servers if _read(path).get("mcpServers")]


def unreadable_warnings(context: AgentContext) -> list[str]:
    paths = [folder / name for folder in context.checkout_folders for name in _FILES]
    return [
        f"{context.display_path(path)} is not a JSON object, so its deny rules and other settings do not apply."
        for path in paths
        if os.path.exists(path) and not isinstance(read_small(str(path)), dict)
    ]


def hook_warnings(context: AgentContext) -> list[str]:
    """A PermissionRequest hook races with us, and just one of the user's hooks cannot be turned off."""
    if not dig(_user_settings(context), "hooks", "PermissionRequest"):
        return []
    return [
        f"{user_folder(context) / 'settings.json'} has a PermissionRequest hook. If that allows a tool, "
        "Claude Code may use it whatever the authority."
    ]


def billing_warnings(context: AgentContext) -> list[str]:
    """Given both a login and an API key, it asks which to use when run by hand. Under `-p` the key always wins."""
    variables = _variables(context)
    if not (_has_subscription(context) and variables.get("ANTHROPIC_API_KEY")) or cloud(context):
        return []
    return [
        "Claude Code will bill the API key in ANTHROPIC_API_KEY, and not the subscription that you are logged in to. "
        "To use the subscription, unset that variable."
    ]


def has_login(context: AgentContext) -> bool:
    variables = _variables(context)
    has_key = variables.get("ANTHROPIC_API_KEY") or variables.get("ANTHROPIC_AUTH_TOKEN") or cloud(context)
    has_saved_key = _user_settings(context).get("apiKeyHelper") or _state(context).get("primaryApiKey")
    return bool(has_key or has_saved_key) or _has_subscription(context)


def _has_subscription(context: AgentContext) -> bool:
    return bool(
        _variables(context).get("CLAUDE_CODE_OAUTH_TOKEN")
        or os.path.exists(user_folder(context) / ".credentials.json")
        # On macOS the login itself is in the keychain.
        or _state(context).get("oauthAccount")
    )


def _state(context: AgentContext) -> Frame:
    return _read(context.user_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")


def _user_settings(context: AgentContext) -> Frame:
    return _read(user_folder(context) / "settings.json")


def _root_settings_files(context: AgentContext) -> list[Path]:
    """Only the root's, as when it is run by hand. The hooks of a folder above would not find their scripts."""
    return [folder / name for folder in context.checkout_folders[-1:] for name in _FILES]


def _repository_settings(context: AgentContext) -> Frame:
    settings: Frame = {}
    for path in _root_settings_files(context):
        found = _read(path)
        keys = found.keys() - _NEVER_PASSED if context.repo_settings else found.keys() & _HARMLESS_KEYS
        settings = _merged(settings, {key: found[key] for key in sorted(keys)})
    if "hooks" in settings:
        settings["hooks"] = without_permission_hooks(settings["hooks"])
    return settings


def _rules(context: AgentContext, action: str) -> list[str]:
    rules = []
    for folder in context.folders:
        for path in [place / name for place in (folder, context.in_checkout(folder)) for name in _FILES]:
            for rule in map(str, list_at(_read(path), "permissions", action)):
                rules += [rule, _anchored(rule, folder)]
    # The repository's skills have the plugin's name before their own.
    every_rule = [*rules, *map(str, list_at(_user_settings(context), "permissions", action))]
    rules += [rule.replace("(", f"({PLUGIN}:", 1) for rule in every_rule if rule.startswith("Skill(")]
    return list(dict.fromkeys(rules))


def _anchored(rule: str, folder: Path) -> str:
    """The rule with its path made absolute. It was relative to `folder`, which Claude Code is not told."""
    found = _PATH_RULE.fullmatch(rule)
    if not found or found[2].startswith("!"):
        return rule
    tool, pattern = found.groups()
    # As in .gitignore, a bare name fits at any depth.
    below = pattern.removeprefix("./").removeprefix("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    escaped_folder = re.sub(r"([\[\]*?\\])", r"\\\1", str(folder))
    return f"{tool}(/{escaped_folder}/{below})"


def _variables(context: AgentContext) -> Frame:
    """The `env` of its settings beats the environment."""
    return context.variables | table_at(_user_settings(context), "env") | table_at(_repository_settings(context), "env")


def cloud(context: AgentContext) -> str:
    """The cloud that serves its model. Empty for its maker's own."""
    variables = _variables(context)
    chosen = [name for name in _CLOUDS if str(variables.get(f"CLAUDE_CODE_USE_{name}")).lower() in ("1", "true")]
    return chosen[0] if chosen else ""


def _merged(under: Any, over: Any) -> Any:
    """As Claude Code merges settings files: lists are joined, and not replaced."""
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over


def _read(path: Path) -> Frame:
    return table_at(read_small(str(path)))
