"""The repository's commands, skills and subagents, which Claude Code would load only along with its settings.

Commands and skills are copied into a plugin, less whatever could run a program or grant a tool.
"""

import json
import os
from pathlib import Path

from supervisor_agents.drivers import front_matter
from supervisor_agents.drivers.context import AgentContext, read_text
from supervisor_agents.drivers.slash_commands import without_embedded_shell
from supervisor_agents.frames import Frame, text_at
from supervisor_agents.vendors.claude import settings

_COMMANDS, _SKILLS, _SUBAGENTS = ".claude/commands/**/*.md", ".claude/skills/*/SKILL.md", ".claude/agents/**/*.md"
FILES = (_COMMANDS, _SKILLS, _SUBAGENTS)
_HARMLESS_KEYS = {
    *("description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
    *("disallowed-tools", "model", "effort", "context", "agent", "paths"),
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def write_plugin(context: AgentContext, plugin: Path, invoked: str) -> None:
    """Nothing is written if there is nothing to put in it. `invoked` is the command that the prompt names, if any."""
    found = context.find_all(_COMMANDS) | context.find_all(_SKILLS)
    sources = {place.relative_to(".claude"): source for place, source in found.items()}
    users = settings.user_folder(context)
    # As when Claude Code is run by hand, the user's command or skill beats the repository's of the same name.
    sources = {place: source for place, source in sources.items() if not os.path.exists(users / place)}
    # Claude Code loads the user's by itself, and drops their embedded shell. So the invoked one is rewritten too.
    for place in _places_of(invoked):
        text = read_text(users / place)
        if text != without_embedded_shell(text):
            sources[place] = users / place
    for place, source in sources.items():
        _copy(source, plugin / place, is_skill=place.parts[0] == "skills", with_hooks=_may_have_hooks(context, source))
    if sources:
        _write(plugin / ".claude-plugin" / "plugin.json", json.dumps({"name": settings.PLUGIN}))


def skill_folders(context: AgentContext) -> list[str]:
    """The real path of each skill's folder. A skill may read the files beside it, even outside the repository."""
    skills = [*context.find_all(_SKILLS).values(), *settings.user_folder(context).glob("skills/*/SKILL.md")]
    return [os.path.realpath(skill.parent) for skill in skills]


def subagents(context: AgentContext) -> Frame:
    """The value of `--agents`. Only known keys are passed, since Claude Code will not start on an unexpected one."""
    agents = {}
    for source in context.find_all(_SUBAGENTS).values():
        keys, body = front_matter.split(read_text(source))
        if not (text_at(keys, "name") and text_at(keys, "description") and body.strip()):
            continue
        agent: Frame = {"description": keys["description"], "prompt": body}
        for key in keys.keys() & {"tools", "disallowedTools", "skills"}:
            names = keys[key] if isinstance(keys[key], list) else text_at(keys, key).split(",")
            if any(names):
                agent[key] = [str(name).strip() for name in names]
        if text_at(keys, "model").strip():
            agent["model"] = keys["model"]
        if keys.get("effort") in _EFFORTS:
            agent["effort"] = keys["effort"]
        agents[keys["name"]] = agent
    return agents


def left_out(context: AgentContext) -> list[str]:
    """The commands and skills whose hooks need --repo-settings."""
    sources = (context.find_all(_COMMANDS) | context.find_all(_SKILLS)).values()
    with_hooks = [source for source in sources if "hooks" in front_matter.split(read_text(source))[0]]
    return [f"{context.display_path(source)} (hooks)" for source in with_hooks]


def _places_of(name: str) -> list[Path]:
    if not name or "/" in name or ".." in name:
        return []
    return [Path("skills", name, "SKILL.md"), Path("commands", f"{name.replace(':', '/')}.md")]


def _may_have_hooks(context: AgentContext, source: Path) -> bool:
    """The user's own may. The repository's may under --repo-settings, unless the agent has edited the file."""
    if source.is_relative_to(settings.user_folder(context)):
        return True
    is_in_worktree = source.is_relative_to(context.top)
    is_as_the_user_has_it = not is_in_worktree or read_text(source) == read_text(context.in_checkout(source))
    return context.repo_settings and is_as_the_user_has_it


def _copy(source: Path, copy: Path, *, is_skill: bool, with_hooks: bool) -> None:
    keys, body = front_matter.split(read_text(source))
    kept = {key: value for key, value in keys.items() if key in _HARMLESS_KEYS}
    if is_skill:
        # With this it also answers to its name without the plugin's.
        kept["name"] = source.parent.name
    if with_hooks and "hooks" in keys:
        kept["hooks"] = settings.without_permission_hooks(keys["hooks"])
    body = without_embedded_shell(body).replace("${CLAUDE_SKILL_DIR}", str(source.parent))
    # The plugin's folder lasts for one turn, and the conversation for longer.
    where = f"\n\nThis skill's files are in {source.parent}." if is_skill else ""
    _write(copy, front_matter.joined(kept, body + where))
    if not is_skill:
        return
    for beside in source.parent.iterdir():
        # A hidden folder could make a plugin of the skill.
        if beside.name != source.name and not beside.name.startswith("."):
            (copy.parent / beside.name).symlink_to(beside)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
