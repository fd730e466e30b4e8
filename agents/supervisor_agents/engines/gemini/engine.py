"""Gemini CLI, over ACP."""

from supervisor_agents.engines import acp
from supervisor_agents.engines.acp_agent import AcpAgent
from supervisor_agents.engines.turn import Turn


async def run(turn: Turn) -> None:
    await acp.converse(turn, _Gemini(turn))


class _Gemini(AcpAgent):
    arguments = ("--experimental-acp", "--approval-mode", "default")
    model_flag = "--model"
