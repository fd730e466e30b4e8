"""Settling what an earlier kernel left running. Nothing is ever run again.

An attempt that is still `running` on record may have called its model or run a command at any moment before the crash,
so it ends as `outcome_unknown` (guarantee 2). Its processes are ended first, since they may have outlived the kernel.
It is then concluded by the same code as any other attempt.
"""

import asyncio
import logging

from supervisor_kernel.attempts.running import conclude
from supervisor_kernel.attempts.workspaces import workspace_of
from supervisor_kernel.db.database import Database
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.services import Services
from supervisor_kernel.sessions import rules, store
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.secrets import Secrets

log = logging.getLogger(__name__)

_CAUSE = "The kernel died in mid-turn."


async def recover(db: Database, host: Host, services: Services) -> None:
    await db.write(delegations.fail_all_queued, _CAUSE)
    attempts = store.running_attempts(db.read)
    if not attempts:
        return
    # The disk is evidence only once nothing can still write to it.
    log.warning("recovering %d attempts", len(attempts))
    await services.end_those_of_earlier_kernels()
    await host.end_attempt(*(attempt.attempt_id for attempt in attempts))

    environment = own_environment()
    secrets = Secrets(environment)
    sessions = {attempt.attempt_id: store.get_session(db.read, attempt.session) for attempt in attempts}
    # Children first: a parent's end would cancel them, when the truth is that nobody knows how they ended.
    for children in (True, False):
        workspaces = [
            workspace_of(db.read, host, session, attempt_id, secrets)
            for attempt_id, session in sessions.items()
            if bool(session.parent) == children
        ]
        await asyncio.gather(*(conclude(db, host, each, rules.lost(_CAUSE), secrets) for each in workspaces))
