from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.inbox import rules, store
from supervisor_kernel.inbox.notifying import Notifier
from supervisor_kernel.jobs.holds import DISK_KEY
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import inbox_pb2 as api
from supervisor_proto.v1.inbox_pb2_grpc import InboxServiceServicer
from supervisor_proto.v1.jobs_pb2 import OBSTACLE_FULL_DISK, Hold


class InboxService(InboxServiceServicer):
    def __init__(self, db: Database, notifier: Notifier) -> None:
        self._db, self._notifier = db, notifier

    async def ListInbox(self, request: api.ListInboxRequest, context: Context) -> api.ListInboxResponse:
        items = store.items(self._db.read, now_ms())
        # When it is the record's own disk that is full, that cannot be put on record.
        if self._db.fault and not any(item.kind == "disk" for item in items):
            hold = Hold(key=DISK_KEY, obstacle=OBSTACLE_FULL_DISK, detail=str(self._db.fault))
            hold.since_ms = self._db.fault_since_ms
            items.append(rules.of_hold(hold))
        lanes = store.ended_runs_of(self._db.read, items) if request.with_lanes else []
        answer = api.ListInboxResponse(items=items, lanes=lanes, messaging=store.messaging(self._db.read))
        answer.notify_command = store.notify_command(self._db.read)
        answer.command_hears_queue_end = store.hears_queue_end(self._db.read, store.COMMAND)
        return answer

    async def AcknowledgeItem(
        self, request: api.AcknowledgeItemRequest, context: Context
    ) -> api.AcknowledgeItemResponse:
        return api.AcknowledgeItemResponse(
            item=await self._db.write(store.acknowledge, request.request_id, request.item_id)
        )

    async def SetNotifyCommand(
        self, request: api.SetNotifyCommandRequest, context: Context
    ) -> api.SetNotifyCommandResponse:
        if "\0" in request.command:
            raise InvalidArgument("A command cannot hold a null character.", field="command")
        await self._db.write(store.set_notify_command, request.command.strip(), queue_end=request.queue_end)
        return api.SetNotifyCommandResponse()

    async def SetMessaging(self, request: api.SetMessagingRequest, context: Context) -> api.SetMessagingResponse:
        if "\0" in request.messaging.urls_file:
            raise InvalidArgument("A path cannot hold a null character.", field="messaging")
        await self._db.write(store.set_messaging, request.messaging)
        return api.SetMessagingResponse()

    async def TestNotifying(self, request: api.TestNotifyingRequest, context: Context) -> api.TestNotifyingResponse:
        return api.TestNotifyingResponse(failure=await self._notifier.test())
