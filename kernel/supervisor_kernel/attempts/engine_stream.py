"""The kernel's side of one turn's stream to an engine.

Guarantees 6 and 7 are kept here. What an external agent says about its own tools goes into the log as a claim, and
never becomes an effect. An engine that promised to use only our tools has no reason to send a claim or ask a
permission, so at the first of either its turn is ended and recorded as external. Its name proves nothing.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import grpc

from supervisor_kernel.attempts import compactions
from supervisor_kernel.attempts.lifecycle import Accepted
from supervisor_kernel.attempts.log_writer import LogWriter
from supervisor_kernel.db.database import Database
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects.dispatcher import Dispatcher
from supervisor_kernel.hosts.host import cannot_be_fenced
from supervisor_kernel.hosts.services import Endpoint
from supervisor_kernel.sessions import log, rules, store
from supervisor_kernel.sessions.rules import Ending
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError, Unavailable, from_rpc_error
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Outbox, Tasks
from supervisor_proto.runtime.system.environment import without_forges
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import TIER_EXTERNAL, Compaction, Environment, FailureKind, Message, Tier
from supervisor_proto.v1.engine_pb2 import Answer, End, History, RunRequest, RunResponse, Start
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceStub
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Approval, Effect, LogEntry
from supervisor_proto.v1.tool_host_pb2 import Workspace

T = TypeVar("T")

_BEFORE_IDENTITY = {"identify", "heartbeat", "notice", "diagnostic", "end", None}
# What a stopping engine still has to say is part of the record. What it still asks for is not run.
_WHILE_STOPPING = {"text", "reasoning", "usage", "claim", "notice", "diagnostic", "heartbeat"}


class EngineStream:
    """Reports how the turn ends through `end`, and failures of its own tasks through `on_error`."""

    def __init__(
        self,
        db: Database,
        accepted: Accepted,
        engine: Endpoint,
        dispatcher: Dispatcher,
        secrets: Secrets,
        end: Callable[[Ending], None],
        on_error: Callable[[BaseException], object],
    ) -> None:
        self._db, self._accepted, self._engine = db, accepted, engine
        self._dispatcher, self._secrets, self._end = dispatcher, secrets, end
        self._attempt_id = accepted.attempt.attempt_id
        self._outbox: Outbox[RunRequest] = Outbox()
        self._log_writer = LogWriter(db, self._attempt_id, secrets, on_error)
        self._reading, self._helpers = Tasks(on_error), Tasks(on_error)
        self._messages: list[Message] = []
        self._compaction: Compaction | None = None
        self._output_bytes = 0
        self._identified = False

    def open(self, environment: Environment, workspace: Workspace) -> None:
        session, attempt = self._accepted.session, self._accepted.attempt
        of_other_engines = session.messages_of_other_engines
        for page in store.message_pages(self._db.read, session.name):
            for message in page[:of_other_engines]:
                message.reasoning, message.engine_state = "", b""
            of_other_engines = max(of_other_engines - len(page), 0)
            self._outbox.send(RunRequest(history=History(messages=page)))
        start = Start(
            attempt_id=attempt.attempt_id,
            manifest=session.manifest,
            worker=attempt.worker,
            input=self._accepted.input,
            binding=session.binding if session.HasField("binding") else None,
            environment=without_forges(environment),
            options=attempt.options,
            ephemeral=session.ephemeral,
            private_paths=workspace.private_paths,
            confinement=workspace.confinement if workspace.HasField("confinement") else None,
            compaction=session.compaction,
            only_compacts=attempt.is_compaction,
            needs_cost=bool(session.allowance.max_cost_microusd) and not attempt.HasField("prices"),
            is_of_job=bool(session.job_id),
        )
        self._outbox.send(RunRequest(start=start))
        self._reading.start(self._read())
        self._helpers.start(self._watch_lease())

    async def close(self) -> None:
        self._outbox.close()
        await self._helpers.cancel()
        try:
            await asyncio.wait_for(self._reading.wait(), limits.ENGINE_WIND_DOWN_S)
        except TimeoutError:
            await self._reading.cancel()
            await self._engine.kill_if_frozen()
            address = self._accepted.session.manifest.engine.address
            if address:
                await self._db.write_when_possible(log.add_notice, self._accepted.attempt, cannot_be_fenced(address))
        self._log_writer.flush()

    async def _read(self) -> None:
        call = EngineServiceStub(self._engine.channel).Run(aiter(self._outbox), metadata=tracing.metadata())
        try:
            async for response in call:
                if not self._outbox.closed or response.WhichOneof("response") in _WHILE_STOPPING:
                    await self._receive(response)
            self._end(rules.lost("The engine ended its stream without saying how the turn ended."))
        except grpc.RpcError as failure:
            error = from_rpc_error(failure)
            if isinstance(error, Unavailable) or await self._engine.kill_if_frozen():
                error = SupervisorError("The engine service died in mid-turn.")
            self._end(rules.lost(self._secrets.redact(str(error))))
        finally:
            call.cancel()

    async def _receive(self, response: RunResponse) -> None:
        kind = response.WhichOneof("response")
        if kind not in _BEFORE_IDENTITY and not self._identified:
            return self._stop(_broken_protocol("it began work before it had identified its agent"))
        if kind in ("text", "reasoning", "message"):
            self._output_bytes += response.ByteSize()
            if self._output_bytes > limits.TURN_OUTPUT_BYTES:
                too_much = f"The turn passed the limit of {limits.TURN_OUTPUT_BYTES // limits.MIB} MiB of output."
                return self._stop(rules.failed(too_much, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED))
        self._secrets.redact_message(response)

        match kind:
            case "text" | "reasoning":
                self._log_writer.stream(kind, getattr(response, kind))
            case "usage" | "notice" | "diagnostic":
                self._log_writer.add(LogEntry(**{kind: getattr(response, kind)}))
            case "claim":
                self._log_writer.add(LogEntry(claim=response.claim))
                self._require_external(response.claim.title)
            case "message":
                self._messages.append(response.message)
            case "heartbeat":
                await self._db.write(store.renew_lease, self._attempt_id)
            case "compaction":
                await self._record_compaction(response)
            case "identify" if self._identified:
                self._stop(_broken_protocol("it identified its agent twice"))
            case "identify":
                await self._db.write(store.identify, self._attempt_id, response.identify)
                self._identified = True
                self._outbox.send(RunRequest(answer=Answer(ask_id=response.ask_id, ok=True)))
            case "tool_call":
                self._log_writer.flush()
                self._answer(response.ask_id, self._dispatcher.call(response.tool_call), _result)
            case "permission" if self._require_external(response.permission.tool):
                self._log_writer.flush()
                self._answer(
                    response.ask_id, self._helpers.start(self._dispatcher.permit(response.permission)), _permit
                )
            case "end":
                self._log_writer.flush()
                await self._db.write(store.release_lease, self._attempt_id)
                self._stop(self._ending(response.end))
        return await self._log_writer.keep_up()

    async def _record_compaction(self, response: RunResponse) -> None:
        self._log_writer.flush()
        await self._db.write(compactions.record, self._attempt_id, response.compaction)
        if response.compaction.is_under_way:
            self._outbox.send(RunRequest(answer=Answer(ask_id=response.ask_id, ok=True)))
        else:
            self._compaction = response.compaction

    def _stop(self, ending: Ending) -> None:
        self._outbox.close()
        self._end(ending)

    def _answer(self, ask_id: int, working: asyncio.Task[T], wording: Callable[[T], Answer]) -> None:
        def send(_: object) -> None:
            if working.cancelled() or working.exception():
                return
            # A stop can share a commit with a call's end. Told of that end, the engine would call its model once more.
            if not store.get_attempt(self._db.read, self._attempt_id).stop_reason:
                answer = wording(working.result())
                answer.ask_id = ask_id
                self._outbox.send(RunRequest(answer=answer))

        working.add_done_callback(send)
        # One of the helpers watches the lease.
        if len(self._dispatcher) + len(self._helpers) > limits.OPEN_TOOL_CALLS + 1:
            too_many = f"The agent had more than {limits.OPEN_TOOL_CALLS} tool calls open at once."
            self._stop(rules.failed(too_many, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED))

    def _require_external(self, action: str) -> bool:
        tier = self._accepted.attempt.tier
        if tier != TIER_EXTERNAL:
            self._stop(
                rules.failed(
                    f"The agent used a tool of its own ({one_line(action)}), which our journal does not cover. "
                    f"The turn was stopped, and is recorded as external instead of {word(Tier, tier)}.",
                    FailureKind.FAILURE_KIND_TIER_BROKEN,
                )
            )
        return tier == TIER_EXTERNAL

    def _ending(self, end: End) -> Ending:
        match end.WhichOneof("outcome"):
            case "failed":
                return replace(
                    rules.failed(end.failed.message, end.failed.kind),
                    retry_at_ms=end.failed.retry_at_ms,
                    nothing_at_address=end.failed.nothing_at_address,
                )
            case "completed" if not self._identified:
                return _broken_protocol("it never identified its agent")
            case "completed":
                if flaw := rules.flaw_in_turn(self._messages):
                    return _broken_protocol(flaw)
                binding = end.completed.binding if end.completed.HasField("binding") else None
                messages = [*self._accepted.input, *self._messages]
                return Ending(
                    ATTEMPT_STATUS_COMPLETED,
                    messages=messages,
                    binding=binding,
                    questions=end.completed.questions,
                    compaction=self._compaction,
                )
        return rules.lost(end.lost or "The engine did not say how the turn ended.")

    async def _watch_lease(self) -> None:
        while (expires_ms := store.lease_expires_ms(self._db.read, self._attempt_id)) is not None:
            if expires_ms <= self._db.lease_clock.now_ms():
                return self._stop(rules.lost(rules.LEASE_EXPIRED))
            await self._db.lease_clock.sleep_until(expires_ms)
        return None


def _result(effect: Effect) -> Answer:
    return Answer(ok=effect.status == effect_rules.SUCCEEDED, text=effect.result)


def _permit(approval: Approval) -> Answer:
    return Answer(ok=True) if approval.status == approvals.ALLOWED else Answer(text=approval.refusal)


def _broken_protocol(how: str) -> Ending:
    return rules.failed(f"The engine broke its protocol: {how}.", FailureKind.FAILURE_KIND_PROTOCOL)
