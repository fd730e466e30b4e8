"""The life of one attempt in this kernel, from its acceptance to its last commit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.engine_stream import EngineStream
from supervisor_kernel.attempts.lifecycle import Accepted
from supervisor_kernel.db.database import Database
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.effects.dispatcher import Dispatcher
from supervisor_kernel.hosts.host import Host, cannot_be_fenced
from supervisor_kernel.hosts.services import Endpoint
from supervisor_kernel.hosts.tool_stream import AttemptTools, ToolStream
from supervisor_kernel.sessions import rules, store
from supervisor_kernel.sessions.rules import Ending
from supervisor_proto.runtime.errors import Fenced, ServiceLost, StorageError
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import FAILURE_KIND_DISK_FULL, Environment
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, ATTEMPT_STATUS_OUTCOME_UNKNOWN, Attempt, Effect
from supervisor_proto.v1.tool_host_pb2 import Workspace

log = logging.getLogger(__name__)

_GRACE_S = 1.0


@dataclass(frozen=True)
class Provisions:
    """What an attempt needs that is never stored."""

    host: Host
    environment: Environment
    secrets: Secrets
    workspace: Workspace
    tool_stream: ToolStream
    # Every tool there is, to tell one that this session may not use from one that does not exist.
    known_tools: Collection[str]


class RunningAttempt:
    """Many things can end an attempt. The first to call `_end` decides how, and one path winds it down."""

    def __init__(
        self,
        db: Database,
        accepted: Accepted,
        provisions: Provisions,
        delegate: Callable[[Effect], Awaitable[Effect]],
    ) -> None:
        self._db, self._host, self._accepted, self._provisions = db, provisions.host, accepted, provisions
        self._attempt_id = accepted.attempt.attempt_id
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._tasks = Tasks(self._on_error)
        self._dispatcher = Dispatcher(
            db,
            accepted.attempt,
            accepted.session.manifest,
            AttemptTools(provisions.tool_stream, provisions.workspace, provisions.secrets),
            known_tools=provisions.known_tools,
            delegate=delegate,
            on_error=self._on_error,
        )

    async def run_turn(self, engine: Endpoint) -> Attempt:
        stream = EngineStream(
            self._db, self._accepted, engine, self._dispatcher, self._provisions.secrets, self._end, self._on_error
        )

        async def open_stream() -> None:
            stream.open(self._provisions.environment, self._provisions.workspace)

        self._tasks.start(open_stream())
        return await self._see_to_the_end(stream.close)

    async def run_effect(self, effect: Effect) -> Attempt:
        async def perform() -> None:
            done = await self._dispatcher.run_planned(effect)
            succeeded = done.status == effect_rules.SUCCEEDED or self._accepted.attempt.is_own_command
            self._end(Ending(ATTEMPT_STATUS_COMPLETED) if succeeded else rules.failed("The retried call failed."))

        self._tasks.start(perform())
        return await self._see_to_the_end()

    async def _see_to_the_end(self, *closers: Callable[[], Awaitable[None]]) -> Attempt:
        self._tasks.start(self._watch_for_stop())
        self._tasks.start(self._watch_tool_host())
        ending = await self._ending
        await self._tasks.cancel()
        stopped, *_ = await asyncio.gather(self._dispatcher.close(), *(close() for close in closers))
        # After a death nothing is given time to tidy up: an agent could use it to call its model again.
        grace_s = 0 if ending.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN else _GRACE_S
        await self._host.end_attempt(self._attempt_id, grace_s=grace_s)
        if self._host.loss and ending.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN:
            ending = rules.lost(self._host.loss)
        provisions = self._provisions
        return await conclude(self._db, self._host, provisions.workspace, ending, provisions.secrets, bool(stopped))

    async def _watch_for_stop(self) -> None:
        topic = store.attempt_topic(self._attempt_id)
        reason = await self._db.until(topic, lambda db: store.get_attempt(db, self._attempt_id).stop_reason)
        self._end(rules.interrupted(reason))

    async def _watch_tool_host(self) -> None:
        await self._provisions.tool_stream.host.died()
        self._end(rules.lost("The tool host died in mid-turn."))

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def _on_error(self, error: BaseException) -> None:
        stop_reason = store.get_attempt(self._db.read, self._attempt_id).stop_reason
        if isinstance(error, Fenced) and stop_reason:
            self._end(rules.interrupted(stop_reason))
        elif isinstance(error, Fenced | ServiceLost):
            self._end(rules.lost(str(error)))
        elif isinstance(error, StorageError):
            self._end(rules.failed(str(error), FAILURE_KIND_DISK_FULL))
        else:
            log.error("attempt %s failed", self._attempt_id, exc_info=error)
            self._end(rules.lost(f"Internal error ({type(error).__name__}). See {self._host.folders.log}."))


async def conclude(
    db: Database, host: Host, workspace: Workspace, ending: Ending, secrets: Secrets, host_stopped: bool = True
) -> Attempt:
    """Gather the evidence about an attempt whose processes are gone, and commit its end."""
    attempt_id = workspace.attempt_id
    on_disk: dict[str, str] = {}
    # A host that is still at work could yet write the file, so the disk would prove nothing.
    if host_stopped:
        for effect in [
            effect for page in effects.pages(db.read, attempt_id=attempt_id, pending=True) for effect in page
        ]:
            if effect.write.path and (sha256 := await host.hash_on_disk(workspace, effect)) is not None:
                on_disk[effect.effect_id] = sha256
    address = store.get_session(db.read, store.get_attempt(db.read, attempt_id).session).manifest.engine.address
    if address and ending.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN:
        ending = replace(ending, error=f"{ending.error} {cannot_be_fenced(address)}")
    # First, since it brings the agent's commits out to where Git can see them.
    closed = secrets.redact_message(await host.close_sandbox(workspace))
    if closed.failure and ending.status == ATTEMPT_STATUS_COMPLETED:
        ending = rules.failed(closed.failure)
    ending = replace(ending, blocks=closed.blocks, notices=closed.notices)
    git = secrets.redact_message(await host.git_evidence(workspace, store.get_baseline(db.read, attempt_id)))

    return await db.write_when_possible(lifecycle.finish, attempt_id, ending, git, on_disk)
