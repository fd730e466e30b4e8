"""The agents that `--agent` knows, and what each needs in order to ask before it acts."""

import json
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supervisor_agents.engines.turn import TurnFailed
from supervisor_agents.frames import dig, parse_frame
from supervisor_proto.runtime.observer_settings import observer_settings
from supervisor_proto.v1.common_pb2 import Usage

# Given the agent's environment: the variables to add.
Configure = Callable[[dict[str, str]], dict[str, str]]


@dataclass(frozen=True)
class Preset:
    kind: str
    args: tuple[str, ...] = ()
    # For an agent that cannot be told its model over ACP.
    model_flag: str = ""
    configure: Configure = lambda variables: {}
    # Given its environment and its session's id: the session's totals, for an agent whose protocol lacks them.
    usage_so_far: Callable[[dict[str, str], str], Usage | None] = lambda variables, session_id: None
    reports_tokens: bool = True
    reports_cost: bool = False
    resume_command: str = ""
    # The one that the tests run. Empty if none does.
    tested_version: str = ""


def _configure_opencode(variables: dict[str, str]) -> dict[str, str]:
    config = parse_frame((variables.get("OPENCODE_CONFIG_CONTENT") or "{}").encode(errors="replace"))
    if config is None:
        raise TurnFailed(
            "OPENCODE_CONFIG_CONTENT is not a plain JSON object, so our permissions cannot be added to it."
        )
    # The last rule that fits decides. The wildcard covers edits, the shell, the web and every MCP tool. A subagent's
    # requests never reach an ACP client, and would hang the turn.
    rules: dict[str, Any] = {"*": "ask"} | dict.fromkeys(["glob", "grep", "list", "todowrite", "skill"], "allow")
    rules |= {"read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"}, "edit": "ask", "bash": "ask"}
    rules |= {"task": "deny", "question": "deny"}
    # An agent's own rules beat the general ones, and the user's files may give any agent some. So we run our own.
    ours = {"mode": "primary", "description": "Runs under Agent Supervisor.", "permission": rules}
    config["agent"] = (dig(config, "agent") or {}) | {"supervised": ours, "title": {"disable": True}}
    config["default_agent"] = "supervised"
    config["experimental"] = (dig(config, "experimental") or {}) | {"continue_loop_on_deny": True}
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        # A repository's opencode.json could otherwise grant itself everything.
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        # `opencode acp` also opens an HTTP API, which has no authentication by default.
        "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    }


def _opencode_usage(variables: dict[str, str], session_id: str) -> Usage | None:
    """Over ACP it reports only a turn's last model call."""
    from supervisor_agents.harnesses.opencode import usage_of

    return usage_of(os.fsdecode(observer_settings(variables).opencode_database), session_id)


def _configure_qwen(variables: dict[str, str]) -> dict[str, str]:
    # Lists of rules are merged across settings files, and "ask" beats a repository's "allow".
    return {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(Path(__file__).with_name("qwen_settings.json"))}


PRESETS = {
    "claude": Preset("claude", reports_cost=True, resume_command="claude --resume", tested_version="2.1.358"),
    "codex": Preset("codex", resume_command="codex resume", tested_version="0.177.3"),
    "opencode": Preset(
        "acp",
        ("acp",),
        configure=_configure_opencode,
        usage_so_far=_opencode_usage,
        reports_cost=True,
        resume_command="opencode --session",
        tested_version="1.19.5",
    ),
    "qwen": Preset(
        "acp",
        ("--acp", "--approval-mode", "default"),
        "--model",
        _configure_qwen,
        resume_command="qwen --resume",
        tested_version="0.15.10",
    ),
    "gemini": Preset("acp", ("--experimental-acp", "--approval-mode", "default"), "--model", reports_tokens=False),
}
