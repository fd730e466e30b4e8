"""What is known about an agent before it is started. Each agent's folder has one, and presets.py lists them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Setup:
    """Where and how an agent is to run."""

    variables: dict[str, str]
    # Empty if it is not known yet.
    root: str = ""
    model: str = ""
    repo_settings: bool = False


@dataclass(frozen=True)
class Preset:
    kind: str
    # The module whose `run` plays a turn. It is loaded on first need.
    module: str
    # The base URL of its model, going by its settings files. Empty for its default.
    endpoint: Callable[[Setup], str] = lambda setup: ""
    reports_tokens: bool = True
    reports_cost: bool = False
    resume_command: str = ""
    # The one that the tests run. Empty if none does.
    tested_version: str = ""
