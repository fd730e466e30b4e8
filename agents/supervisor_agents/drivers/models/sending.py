"""How sending a request fails, whichever SDK sent it."""

import httpx2

from supervisor_agents.drivers.faults import Fault

# A model may think for minutes before its first byte, so only connecting is timed here.
TIMEOUT = httpx2.Timeout(None, connect=15)


class Refused(Exception):
    """The server answered with an error status."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.said)
        self.fault = fault


class NotAnswered(Exception):
    """No response came. `__cause__` is the transport's error."""
