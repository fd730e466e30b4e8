from collections.abc import AsyncIterator
from functools import partial

from supervisor_kernel.db.database import Database
from supervisor_kernel.events import store
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1.events_pb2 import ReadEventsRequest, ReadEventsResponse
from supervisor_proto.v1.events_pb2_grpc import EventServiceServicer


class EventService(EventServiceServicer):
    def __init__(self, db: Database) -> None:
        self._db = db

    async def ReadEvents(self, request: ReadEventsRequest, context: Context) -> AsyncIterator[ReadEventsResponse]:
        after_seq = request.after_seq
        if request.last:
            after_seq = max(after_seq, store.seq_before_last(self._db.read, request.task, request.last, request.lane))
        while True:
            look = partial(store.page, task=request.task, after_seq=after_seq, lane=request.lane)
            events = await self._db.until(store.TOPIC, look) if request.follow else look(self._db.read)
            if not events:
                return
            yield ReadEventsResponse(events=events)
            after_seq = events[-1].seq
