"""Starting and ending services' processes. It needs no gRPC, so a new kernel can start them before it loads that."""

import asyncio
import os
import sys
from asyncio.subprocess import Process
from collections.abc import Collection

from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.processes import end_tagged

# Each one's name and module.
ENGINE = ("engine", "supervisor_agents.engines")
TOOL_HOST = ("tool-host", "supervisor_agents.tools")

_TAG = "AGENT_SUPERVISOR_SERVICE_OF"
_CALLS_THAT_NEED_BOTH = ("/OpenSession", "/SubmitJobs")


async def spawn(name: str, module: str, paths: StatePaths) -> Process:
    """It prints "ready" once it is listening."""
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, paths.address(name)),
        stdin=asyncio.subprocess.PIPE,  # It leaves when this closes, as it does however the kernel ends.
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {_TAG: str(paths.database)},
        start_new_session=True,
    )


async def spawn_for(first_call: str, paths: StatePaths) -> dict[str, Process]:
    """Those that the call for which this kernel was started is sure to need, by name."""
    needed = [ENGINE, TOOL_HOST] if first_call.endswith(_CALLS_THAT_NEED_BOTH) else []
    return {name: await spawn(name, module, paths) for name, module in needed}


async def end_all(paths: StatePaths, *, sparing: Collection[int]) -> None:
    await asyncio.to_thread(end_tagged, [str(paths.database)], tag=_TAG, sparing=sparing)
