"""Gemini CLI, over ACP."""

from supervisor_agents.drivers.acp import client
from supervisor_agents.drivers.acp.agent import AcpAgent
from supervisor_agents.drivers.context import UNKNOWN_DIRECTORY, Command
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.frames import Frame, text_at


async def run(turn: Turn) -> None:
    await client.converse(turn, _Gemini(turn))


class _Gemini(AcpAgent):
    arguments = ("--experimental-acp", "--approval-mode", "default")
    model_flag = "--model"

    def command_in(self, call: Frame) -> Command | None:
        title = text_at(call, "title")
        # Taking the whole title for the command is safe: any extra words in it can only get the command refused.
        return super().command_in(call) or (Command(title, UNKNOWN_DIRECTORY) if title else None)
