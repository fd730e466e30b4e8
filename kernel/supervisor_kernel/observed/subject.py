import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from supervisor_kernel.observed.service import AgentService
from supervisor_kernel.parts import Parts
from supervisor_proto.runtime.tasks import Tasks

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(parts: Parts) -> AsyncIterator[list[object]]:
    service = AgentService(parts)
    sweeping = Tasks(lambda error: log.error("sweeping for agents has stopped", exc_info=error))
    sweeping.start(service.sweep_for_ever())
    try:
        yield [service]
    finally:
        await sweeping.cancel()
        await service.record_ended_lanes()
