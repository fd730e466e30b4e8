import asyncio
import json
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.events import store as events
from supervisor_kernel.inbox import rules, store
from supervisor_kernel.jobs.holds import DISK_KEY
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import inbox_pb2 as api
from supervisor_proto.v1.inbox_pb2_grpc import InboxServiceServicer
from supervisor_proto.v1.jobs_pb2 import OBSTACLE_FULL_DISK, Hold

log = logging.getLogger(__name__)

# A busy kernel commits far more often than the inbox is worth reading.
_BETWEEN_LOOKS_S = 0.5


class InboxService(InboxServiceServicer):
    def __init__(self, db: Database, activity: Activity, state_file: Path) -> None:
        self._db, self._activity, self._state = db, activity, state_file

    async def ListInbox(self, request: api.ListInboxRequest, context: Context) -> api.ListInboxResponse:
        items = store.items(self._db.read, now_ms())
        # When it is the record's own disk that is full, that cannot be put on record.
        if self._db.fault and not any(item.kind == "disk" for item in items):
            hold = Hold(key=DISK_KEY, obstacle=OBSTACLE_FULL_DISK, detail=str(self._db.fault))
            hold.since_ms = self._db.fault_since_ms
            items.append(rules.of_hold(hold))
        lanes = store.ended_runs_of(self._db.read, items) if request.with_lanes else []
        return api.ListInboxResponse(items=items, lanes=lanes, notify_command=store.notify_command(self._db.read))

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
        await self._db.write(store.set_notify_command, request.command.strip())
        return api.SetNotifyCommandResponse()

    async def notify_for_ever(self) -> None:
        while True:
            changed = self._db.next_change(events.TOPIC)
            for item in store.not_yet_notified(self._db.read, now_ms()):
                with self._activity.holding("notify"):
                    await self._db.write_when_possible(store.mark_notified, item)
                    await _notify(store.notify_command(self._db.read), item, self._state)
            await changed.wait()
            await asyncio.sleep(_BETWEEN_LOOKS_S)


async def _notify(command: str, item: api.InboxItem, state: Path) -> None:
    variables = {**os.environ, "AGENT_SUPERVISOR_STATE": str(state)}
    process = await asyncio.create_subprocess_shell(
        command, stdin=asyncio.subprocess.PIPE, env=variables, start_new_session=True
    )
    try:
        await asyncio.wait_for(process.communicate(json.dumps(to_json(item)).encode() + b"\n"), limits.NOTIFY_SECONDS)
    except TimeoutError:
        log.warning("the notify command took more than %d s", limits.NOTIFY_SECONDS)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        log.warning("the notify command exited with code %d", process.returncode)
