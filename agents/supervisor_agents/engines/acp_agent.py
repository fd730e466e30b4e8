"""What the Agent Client Protocol leaves open. An agent with a preset fills in its own way of doing it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from supervisor_agents.engines.agent_process import AgentProcess
from supervisor_agents.engines.faults import Fault
from supervisor_agents.engines.turn import Turn
from supervisor_proto.v1.common_pb2 import Usage

# "429 Slow down", as OpenAI's libraries put it, or "status: 429", or Google's JSON.
_STATUS = re.compile(r"(?:^|error: |status(?: code)?:? |\"code\": ?)([45]\d\d)\b", re.IGNORECASE)


class AcpAgent:
    """One for each turn."""

    arguments: tuple[str, ...] = ()
    # For an agent that cannot be told its model over ACP.
    model_flag = ""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    def variables(self) -> dict[str, str]:
        """To add to its environment."""
        return {}

    @asynccontextmanager
    async def watching(self, process: AgentProcess, session_id: str) -> AsyncIterator[None]:
        """Surrounds the prompt, for what the agent tells only by other means."""
        yield

    def usage_so_far(self, session_id: str) -> Usage | None:
        """The session's totals, for an agent whose protocol lacks them."""
        return None

    async def fault(self, said: str, code: int) -> Fault:
        """What lies behind a JSON-RPC error. ACP has no codes for a model's failures."""
        if 400 <= code <= 599:
            return Fault(said, code)
        stated = _STATUS.search(said)
        return Fault(said, int(stated[1]) if stated else 0)
