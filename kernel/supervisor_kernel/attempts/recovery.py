"""Settling what an earlier kernel left running. Nothing is ever run again.

An attempt that is still `running` on record may have called its model or run a command at any moment before the crash,
so it ends as `outcome_unknown` (guarantee 2). Its processes are ended first, since they may have outlived the kernel.
It is then concluded by the same code as any other attempt.

One on a cluster's node cannot be reached without the user's token. The node ends it when its lease runs out, and its
job is not started again before then. It is concluded with no evidence.
"""

import asyncio
import logging

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.running import conclude
from supervisor_kernel.attempts.workspaces import workspace_of
from supervisor_kernel.db.database import Database
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.services import Services
from supervisor_kernel.sessions import rules, store
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.git_pb2 import GitEvidence
from supervisor_proto.v1.records_pb2 import Session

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
    sessions = {attempt.attempt_id: store.get_session(db.read, attempt.session) for attempt in attempts}
    await host.end_attempt(*(attempt_id for attempt_id, each in sessions.items() if not _is_on_a_node(db, each)))

    secrets = Secrets(own_environment())
    # Children first: a parent's end would cancel them, when the truth is that nobody knows how they ended.
    for children in (True, False):
        await asyncio.gather(
            *(
                _conclude(db, host, session, attempt_id, secrets)
                for attempt_id, session in sessions.items()
                if bool(session.parent) == children
            )
        )


async def _conclude(db: Database, home: Host, session: Session, attempt_id: str, secrets: Secrets) -> None:
    if _is_on_a_node(db, session):
        await db.write_when_possible(lifecycle.finish, attempt_id, rules.lost(_CAUSE), GitEvidence(), {})
    else:
        await conclude(db, home, workspace_of(db.read, home, session, attempt_id, secrets), rules.lost(_CAUSE), secrets)


def _is_on_a_node(db: Database, session: Session) -> bool:
    return bool(store.get_session(db.read, session.parent or session.name).host)
