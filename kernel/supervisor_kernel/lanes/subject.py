import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from supervisor_kernel.lanes.exits import Exits
from supervisor_kernel.lanes.service import LaneService
from supervisor_kernel.lanes.watching import Watching
from supervisor_kernel.parts import Parts
from supervisor_proto.runtime.tasks import Tasks

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(parts: Parts) -> AsyncIterator[list[object]]:
    exits, watching = Exits(parts), Watching(parts)
    await exits.resume()
    looking = Tasks(lambda error: log.error("looking at lanes has stopped", exc_info=error))
    looking.start(watching.run())
    try:
        yield [LaneService(parts, exits, watching)]
    finally:
        await looking.cancel()
        await exits.close()
