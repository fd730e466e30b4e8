"""The EngineService: one gRPC stream for each turn.

Three things race while a turn runs: the engine's work, the watch for idleness, and the kernel's side of the stream. The
first to end cancels the work. Its outcome is sent only after that, so the kernel never hears of the end of a turn whose
agent is still running. If it was the kernel that closed the stream, nothing is sent.

A known failure ends the turn as `failed`. Anything else, a bug of ours included, ends it as `lost`, because nobody can
then say what the agent did.
"""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator

from supervisor_agents.drivers.turn import AgentLost, Turn, TurnFailed
from supervisor_agents.engines.choice import describe, preset_for, tier_of
from supervisor_agents.engines.confining import needs_of
from supervisor_agents.engines.loading import load_ahead, load_engine
from supervisor_agents.network.addresses import refuses_connections
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1 import engine_pb2 as api
from supervisor_proto.v1.common_pb2 import (
    FAILURE_KIND_OUTAGE,
    FAILURE_KIND_UNREACHABLE,
    TIER_EXTERNAL,
    Binding,
    Message,
)
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceServicer

log = logging.getLogger(__name__)

_HEARTBEATS_PER_LEASE = 4


class Engine(EngineServiceServicer):
    def __init__(self, attempts: ServedAttempts) -> None:
        self._attempts = attempts
        self._turns = Tasks(lambda error: log.error("a turn's stream failed", exc_info=error))
        self._loading = Tasks(lambda error: log.error("an engine did not load", exc_info=error))

    async def DescribeEngine(self, request: api.DescribeEngineRequest, context: Context) -> api.DescribeEngineResponse:
        # In a thread, since it reads the agent's settings files.
        described = await asyncio.to_thread(describe, request)
        if request.is_for_new_session:
            # Its first turn must wait anyway, for the tool host to start or for a job's set-up.
            variables = variables_of(request.environment)
            self._loading.start(load_ahead(described.worker.agent, described.engine, variables))
        return described

    async def Run(self, requests: AsyncIterator[api.RunRequest], context: Context) -> AsyncIterator[api.RunResponse]:
        history: list[Message] = []
        async for request in requests:
            if request.HasField("start"):
                break
            history += request.history.messages
        else:
            return
        turn = Turn(request.start, history, is_managed=tier_of(request.start.manifest.engine) != TIER_EXTERNAL)
        # Not this call's own task, whose cancellation would cut short the clean-up of the agent's processes.
        self._turns.start(self._serve(turn, requests))
        try:
            async for response in turn.outbox:
                yield response
        finally:
            turn.outbox.close()

    async def _serve(self, turn: Turn, requests: AsyncIterator[api.RunRequest]) -> None:
        helpers = Tasks(lambda error: None)
        with self._attempts.serving(turn.start.attempt_id):
            helpers.start(_send_heartbeats(turn))
            work = asyncio.create_task(_run_engine(turn))
            watching = helpers.start(turn.watch())
            listening = helpers.start(_receive_answers(turn, requests))
            await asyncio.wait([work, watching, listening], return_when=asyncio.FIRST_COMPLETED)
            cause = next((task for task in (work, watching) if task.done()), None)
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            await turn.launcher.close_sandbox()
            if cause:
                turn.outbox.send(api.RunResponse(end=_outcome_of(turn, cause)))
            turn.outbox.close()
            await helpers.cancel()


async def _run_engine(turn: Turn) -> Binding | None:
    agent = turn.start.worker.agent
    preset = preset_for(agent, turn.manifest.engine.kind)
    with turn.idle_timeout_paused():
        engine = await load_engine(agent, turn.manifest.engine)
    if turn.launcher.is_confined:
        turn.launcher.needs = await asyncio.to_thread(needs_of, turn, preset)
    try:
        binding: Binding | None = await engine.run(turn)
    except TurnFailed as failure:
        # Through a sandbox's proxy, a refused connection looks like a broken one.
        may_be_refused = [FAILURE_KIND_UNREACHABLE, *([FAILURE_KIND_OUTAGE] if turn.launcher.is_confined else [])]
        if preset and failure.kind in may_be_refused and not failure.nothing_at_address:
            failure.nothing_at_address = await refuses_connections(preset.endpoint(turn.context), turn.variables)
        raise
    turn.say_questions()
    turn.end_message()
    return binding


async def _receive_answers(turn: Turn, requests: AsyncIterator[api.RunRequest]) -> None:
    async for request in requests:
        turn.receive(request.answer)


async def _send_heartbeats(turn: Turn) -> None:
    while True:
        await asyncio.sleep((turn.start.options.lease_ms or limits.LEASE_MS) / 1000 / _HEARTBEATS_PER_LEASE)
        turn.outbox.send(api.RunResponse(heartbeat=api.Heartbeat()))


def _outcome_of(turn: Turn, finished: asyncio.Task[Binding | None] | asyncio.Task[None]) -> api.End:
    try:
        return api.End(completed=api.Completed(binding=finished.result(), questions=turn.questions))
    except TurnFailed as error:
        failed = api.Failed(
            kind=error.kind,
            message=storable(str(error)),
            retry_at_ms=error.retry_at_ms,
            nothing_at_address=error.nothing_at_address,
        )
        return api.End(failed=failed)
    except AgentLost as error:
        return api.End(lost=storable(str(error)))
    except Exception as error:
        # The exception's own text is left out of the log, since it may quote a key.
        where = "".join(traceback.format_tb(error.__traceback__))
        log.error("attempt %s: %s\n%s", turn.start.attempt_id, type(error).__name__, where)
        return api.End(lost=f"The engine met an internal error ({type(error).__name__}). The log has the details.")
