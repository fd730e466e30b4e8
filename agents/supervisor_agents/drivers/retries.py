"""An agent's own retries, which can last for minutes.

A person who is watching sees each one, and can interrupt. In a queue they would have every job hammer a provider that
is down. So where the caller waits out outages, the agent gets a few seconds, and then the turn ends with the cause.
"""

import time
from dataclasses import replace

from supervisor_agents.drivers.faults import Fault
from supervisor_agents.drivers.turn import Turn
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line

# No agent's own back-off is this long within its first seconds, so a longer wait is one that the provider asked for.
_LONGEST_OWN_WAIT_S = 2 * limits.BLIP_S


class Retries:
    def __init__(self, turn: Turn, agent_name: str) -> None:
        self._turn, self._agent_name = turn, agent_name
        self._failing_since = time.monotonic()

    def note(self, fault: Fault, number: int, wait_s: float) -> None:
        """The agent will try again after `wait_s`. `number` counts its failures in a row, from 1."""
        if number <= 1:
            self._failing_since = time.monotonic()
        outlasts_a_blip = time.monotonic() + wait_s - self._failing_since > limits.BLIP_S
        if self._turn.waits_out_outages and outlasts_a_blip:
            if wait_s > _LONGEST_OWN_WAIT_S:
                fault = replace(fault, retry_at_s=time.time() + wait_s)
            self._turn.give_up(fault.failure(f"{self._agent_name} failed"))
            return
        self._turn.notice(f"{self._agent_name} is retrying in {wait_s:.0f} s, after: {one_line(fault.said, 300)}")
        self._turn.expect_silence(wait_s)
