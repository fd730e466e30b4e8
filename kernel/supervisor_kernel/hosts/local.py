"""The host that is this machine."""

import asyncio

from supervisor_kernel.hosts.host import Folders, Host
from supervisor_kernel.hosts.service_processes import ENGINE, TOOL_HOST
from supervisor_kernel.hosts.services import Services
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.processes import end_tagged


class LocalHost(Host):
    def __init__(self, paths: StatePaths, services: Services) -> None:
        super().__init__(services.named(*ENGINE), services.named(*TOOL_HOST), Folders.beside(paths))

    async def end_attempt(self, *attempt_ids: str, grace_s: float = 0) -> None:
        # A killed process can take long to leave, as when it is stuck on a slow disk. So look until none is found.
        while await asyncio.to_thread(end_tagged, attempt_ids, grace_s=grace_s):
            grace_s = 0
