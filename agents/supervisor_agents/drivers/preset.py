"""What is known about an agent before it is started. Each agent has one, in its preset.py."""

from collections.abc import Callable
from dataclasses import dataclass

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.sandbox.needs import Needs
from supervisor_proto.v1.common_pb2 import TIER_EXTERNAL, Tier


@dataclass(frozen=True)
class Preset:
    # The engine that a session records: "acp", or the agent's own name if it has a protocol of its own.
    kind: str = "acp"
    # Only an agent that can act through nothing but our tools is managed.
    tier: Tier.ValueType = TIER_EXTERNAL
    # The base URL of its model, going by its settings files. Empty for its default.
    endpoint: Callable[[AgentContext], str] = lambda context: ""
    # Warnings about its settings, which a person is shown before the turn starts.
    warnings: Callable[[AgentContext], list[str]] = lambda context: []
    # The reasoning effort of a new session that names none. Empty to leave it to the agent.
    reasoning: Callable[[AgentContext], str] = lambda context: ""
    # Whether its files or the environment hold a login or a key. That may still have expired.
    has_login: Callable[[AgentContext], bool] = lambda context: False
    # What it needs in a sandbox. Without this it has no settings or login there, and the usual providers' keys.
    needs: Callable[[AgentContext], Needs] | None = None
    # Whether a budget in tokens, or in dollars, can be enforced.
    reports_tokens: bool = True
    reports_cost: bool = False
    # For one that reports none: whether its engine can put the model's list price on its tokens.
    estimates_cost: Callable[[AgentContext], bool] = lambda context: False
    # What a person types, before the session's id, to carry on by hand.
    resume_command: str = ""
    # The version that the tests run, which `doctor` compares with the installed one. Empty if they run none.
    tested_version: str = ""
