"""The agents that the supervisor knows. To add one, make a folder beside this file and put its name in AGENTS.

A folder holds whichever of these parts its agent supports:

    preset.py   PRESET    `--agent NAME` runs it, and `doctor` reports on it
    engine.py   run()     plays one turn; needed with a preset
    harness.py  HARNESS   the observer recognises its process, and `train` reads its transcripts
    hook.py     HOOK      `hook RUNTIME` judges its stops, and the judge can ask its CLI

A part is imported only by the process that asks for it, so the judge and the observer never load an engine's libraries.
Run as a program, this prints the names that `--agent` takes. That is how a client, which may not import it, asks.
"""

import functools
import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from supervisor_agents.drivers.preset import Preset
    from supervisor_agents.harnesses.harness import Harness
    from supervisor_agents.harnesses.hook import Hook

AGENTS = [
    "claude",
    "codex",
    "opencode",
    "qwen",
    "gemini",
    "grok",
    "cursor",
]


def module_name(agent: str, part: str) -> str:
    return f"{__package__}.{agent}.{part}"


@functools.cache
def presets() -> dict[str, "Preset"]:
    """By the agent's name, which is also the name of its program."""
    return {agent: _load(agent, "preset").PRESET for agent in _agents_with("preset")}


@functools.cache
def harnesses() -> list["Harness"]:
    return [_load(agent, "harness").HARNESS for agent in _agents_with("harness")]


@functools.cache
def hooks() -> dict[str, "Hook"]:
    """By the agent's name."""
    return {agent: _load(agent, "hook").HOOK for agent in _agents_with("hook")}


def agents_by_runtime() -> dict[str, str]:
    """An agent's name, by the name that it has in `hook RUNTIME`."""
    return {hook.runtime: agent for agent, hook in hooks().items()}


def _agents_with(part: str) -> list[str]:
    return [agent for agent in AGENTS if importlib.util.find_spec(module_name(agent, part))]


def _load(agent: str, part: str) -> Any:
    return importlib.import_module(module_name(agent, part))


if __name__ == "__main__":
    print(*_agents_with("preset"))
