"""mutants.py STATE_FILE --foreground journal-first|fencing: a kernel with one guarantee broken on purpose."""

import sys

from supervisor_kernel.__main__ import serve
from supervisor_kernel.effects import rules, store
from supervisor_kernel.effects.dispatcher import Dispatcher
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.rpc.daemon import run_daemon
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.v1.tool_host_pb2 import ToolOrder

run_properly = Dispatcher._run


async def run_then_journal(self, draft):
    if draft.kind != rules.COMMAND:
        return await run_properly(self, draft)
    receipt = await self._tools.request(ToolOrder(perform=draft))
    crash_point("before_journal")
    await self._db.write(store.journal, draft, rules.DISPATCHED)
    return await self._db.write(store.record_receipt, receipt)


if __name__ == "__main__":
    if sys.argv[3] == "journal-first":
        Dispatcher._run = run_then_journal
    else:
        sessions.rules.fence = lambda *facts: ""
        sessions.lease_expires_ms = lambda db, attempt_id: None
    run_daemon("kernel", serve)
