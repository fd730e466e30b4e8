"""Codex's skills. Its own list of them is off, since it names files that our tools cannot read."""

import os

from supervisor_agents.drivers.json_rpc import Peer
from supervisor_agents.drivers.slash_commands import Invocation
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.frames import Frame, frames_at, text_at
from supervisor_proto.runtime.text import one_line

_FOLDERS = (".agents/skills", ".codex/skills")


async def of_repository(turn: Turn, codex: Peer) -> str:
    """A list of the repository's skills for the prompt. The model reads a skill with our tools when it needs it."""
    if not _repository_has_skills(turn):
        return ""
    lines = [
        f"- {text_at(skill, 'name')} ({text_at(skill, 'path')}): {one_line(text_at(skill, 'description'), 1000)}"
        for skill in await _enabled(turn, codex)
        if skill.get("scope") == "repo"
    ]
    heading = "The repository has these skills. When one fits the task, read its file and follow it."
    return "\n".join([heading, *lines]) if lines else ""


async def named_by(invocation: Invocation, turn: Turn, codex: Peer) -> Frame | None:
    """The input item that makes Codex expand the user's or the repository's skill of that name."""
    for skill in await _enabled(turn, codex):
        if skill.get("name") == invocation.name and skill.get("scope") != "system":
            return {"type": "skill", "name": invocation.name, "path": skill.get("path")}
    return None


def _repository_has_skills(turn: Turn) -> bool:
    return any(os.path.isdir(folder / name) for folder in turn.context.folders for name in _FOLDERS)


async def _enabled(turn: Turn, codex: Peer) -> list[Frame]:
    listed = await codex.request("skills/list", {"cwds": [turn.manifest.root]})
    return [
        skill for place in frames_at(listed, "data") for skill in frames_at(place, "skills") if skill.get("enabled")
    ]
