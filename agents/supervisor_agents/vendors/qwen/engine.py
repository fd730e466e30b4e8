"""Qwen Code, over ACP."""

from pathlib import Path

from supervisor_agents.drivers.acp import client
from supervisor_agents.drivers.acp.agent import AcpAgent
from supervisor_agents.drivers.turn import Turn


async def run(turn: Turn) -> None:
    await client.converse(turn, _Qwen(turn))


class _Qwen(AcpAgent):
    arguments = ("--acp", "--approval-mode", "default")
    model_flag = "--model"

    def variables(self) -> dict[str, str]:
        # Lists of rules are merged across settings files, and "ask" beats a repository's "allow".
        return {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(Path(__file__).with_name("settings.json"))}
