"""Qwen Code, over ACP."""

from supervisor_agents.drivers.acp import client
from supervisor_agents.drivers.acp.agent import AcpAgent
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.vendors.qwen.preset import OUR_SETTINGS


async def run(turn: Turn) -> None:
    await client.converse(turn, _Qwen(turn))


class _Qwen(AcpAgent):
    arguments = ("--acp", "--approval-mode", "default")
    model_flag = "--model"

    def variables(self) -> dict[str, str]:
        # Lists of rules are merged across settings files, and "ask" beats a repository's "allow".
        return {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(OUR_SETTINGS)}
