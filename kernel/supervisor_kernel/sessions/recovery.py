"""Settling what an earlier kernel left running. Nothing is ever run again."""

import asyncio
import logging

from supervisor_kernel.callouts import Callouts
from supervisor_kernel.db.database import Database
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.services import end_services_of_earlier_kernels
from supervisor_kernel.sessions import rules, store
from supervisor_kernel.sessions.running import conclude
from supervisor_proto.runtime.environment import own_environment
from supervisor_proto.runtime.processes import end_tagged
from supervisor_proto.runtime.secrets import Secrets

log = logging.getLogger(__name__)

_CAUSE = "The kernel died in mid-turn."


async def recover(db: Database, callouts: Callouts) -> None:
    await db.write(delegations.fail_all_queued, _CAUSE)
    attempts = store.running_attempts(db.read)
    if not attempts:
        return
    # The disk is evidence only once nothing can still write to it.
    await asyncio.to_thread(end_services_of_earlier_kernels, callouts.paths)
    ended = await asyncio.to_thread(end_tagged, {attempt.attempt_id for attempt in attempts})
    log.warning("recovering %d attempts; ended %d of their processes", len(attempts), ended)

    environment = own_environment()
    secrets = Secrets(environment)
    sessions = {attempt.attempt_id: store.get_session(db.read, attempt.session) for attempt in attempts}
    # Children first: a parent's end would cancel them, when the truth is that nobody knows how they ended.
    for children in (True, False):
        workspaces = [
            callouts.workspace(session.manifest.root, attempt_id, secrets.scrubbed_environment())
            for attempt_id, session in sessions.items()
            if bool(session.parent) == children
        ]
        await asyncio.gather(*(conclude(db, callouts, each, rules.lost(_CAUSE), secrets) for each in workspaces))
