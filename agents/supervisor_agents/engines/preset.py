"""What is known about an agent before it is started. Each agent's folder has one, and presets.py lists them."""

from collections.abc import Callable
from dataclasses import dataclass

from supervisor_agents.engines.surroundings import Surroundings


@dataclass(frozen=True)
class Preset:
    kind: str
    # The module whose `run` plays a turn. It is loaded on first need.
    module: str
    # The base URL of its model, going by its settings files. Empty for its default.
    endpoint: Callable[[Surroundings], str] = lambda around: ""
    # What a person should hear before leaving it alone.
    warnings: Callable[[Surroundings], list[str]] = lambda around: []
    # For a new session that names no reasoning effort. Empty to leave it to the agent.
    reasoning: Callable[[Surroundings], str] = lambda around: ""
    reports_tokens: bool = True
    reports_cost: bool = False
    resume_command: str = ""
    # The one that the tests run. Empty if none does.
    tested_version: str = ""
