"""One request to a model's server, with its faults put into plain words.

A model call is billed, so it must never be made twice unseen. The SDKs' own retries are therefore off. A request is
sent again only if the server refused it or could not be reached, never once its reply has begun, and every retry is
announced in the turn's log.
"""

import asyncio
import time
from collections.abc import Callable

import httpx2

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.faults import Fault, fault_in
from supervisor_agents.drivers.models.sending import NotAnswered, Refused
from supervisor_agents.drivers.models.wire import Piece, Reply, Server, Wire
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, parse_frame
from supervisor_agents.network.addresses import was_refused
from supervisor_agents.network.events import DONE, reply_events
from supervisor_agents.network.transport import transport_for
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind

# These say that the request was turned away, so sending it again cannot repeat billable work.
_TURNED_AWAY = {429, 503, 529}


class ModelClient:
    def __init__(self, turn: Turn, wire: Wire) -> None:
        self._turn, self._wire = turn, wire
        self._url = turn.manifest.engine.base_url
        self._has_answered = False
        self._key_name = turn.start.worker.api_key_env
        try:
            transport = transport_for(self._url, turn.variables)
        except (OSError, ValueError, ImportError) as error:
            raise TurnFailed(f"The proxy or SSL_CERT_FILE in your environment cannot be used: {error}") from None
        self._server = Server(self._url, turn.variables.get(self._key_name, "").strip(), transport)

    async def stream(self, body: Frame, reply: Reply, on_piece: Callable[[Piece], None]) -> None:
        """Put the answer together in `reply`, and pass on each piece as it comes."""
        retries = 0
        waited_s = 0.0
        while True:
            try:
                return await self._stream_once(body, reply, on_piece)
            except Refused as error:
                fault = error.fault
                failure, can_retry = self._refusal(fault), self._can_retry(fault)
                cause = f"The provider answered {fault.status}"
            except NotAnswered as error:
                failure = self._connection_failure(error)
                # Nothing was sent, so a retry is safe. It is worth making if the turn has work that would be lost.
                can_retry = failure.kind == faults.UNREACHABLE and self._has_answered
                cause = "The provider cannot be reached"
            except httpx2.SSEError:
                too_long = f"The provider sent a line of over {limits.AGENT_FRAME_BYTES // limits.MIB} MiB."
                raise TurnFailed(too_long, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED) from None
            except httpx2.HTTPError as error:
                message = f"The connection to {self._url} broke in mid-reply ({type(error).__name__}). Try again."
                raise TurnFailed(message, faults.OUTAGE) from None

            wait_s = max(0, failure.retry_at_ms / 1000 - time.time()) if failure.retry_at_ms else 2.0**retries
            longest_s = limits.BLIP_S - waited_s if self._turn.waits_out_outages else limits.MODEL_RETRY_WAIT_S
            if not can_retry or retries == limits.MODEL_RETRIES or wait_s > longest_s:
                raise failure
            retries += 1
            waited_s += wait_s
            self._turn.notice(f"{cause}. Retry {retries} of {limits.MODEL_RETRIES} in {wait_s:.0f} s.")
            with self._turn.idle_timeout_paused():
                await asyncio.sleep(wait_s)

    def _can_retry(self, fault: Fault) -> bool:
        if fault.kind not in (faults.RATE_LIMITED, faults.OUTAGE) or "usage_limit_reached" in fault.names:
            return False
        # A caller that waits out outages would send it again anyway.
        return fault.status in _TURNED_AWAY or self._turn.waits_out_outages

    def _connection_failure(self, error: NotAnswered) -> TurnFailed:
        cause = one_line(str(error.__cause__ or "") or str(error)).rstrip(".")
        if isinstance(error.__cause__, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError):
            return TurnFailed(f"The connection to {self._url} broke before the reply: {cause}.", faults.OUTAGE)
        message = f"Could not reach {self._url}: {cause}. Is the server running at that address?"
        return TurnFailed(message, faults.UNREACHABLE, nothing_at_address=was_refused(error))

    async def _stream_once(self, body: Frame, reply: Reply, on_piece: Callable[[Piece], None]) -> None:
        async with self._wire.send(self._server, body) as stream:
            self._has_answered = True
            async for data in reply_events(stream):
                if data == DONE:
                    reply.take_end_mark()
                    return
                on_piece(reply.take(self._event(data, reply)))
                await self._turn.outbox.drain()

    def _event(self, data: bytes, reply: Reply) -> Frame:
        if (event := parse_frame(data)) is None:
            raise TurnFailed(
                f"{self._url} sent no model's reply, but {one_line(data.decode(errors='replace'))!r}.",
                FailureKind.FAILURE_KIND_PROTOCOL,
            )
        if error := reply.error_in(event):
            fault = fault_in(error, presumed=faults.OUTAGE)
            raise fault.failure("The provider failed in mid-reply", self._advice(fault))
        return event

    def _refusal(self, fault: Fault) -> TurnFailed:
        return fault.failure(f"The provider answered {fault.status}", self._advice(fault))

    def _advice(self, fault: Fault) -> dict[FailureKind.ValueType, str]:
        api = self._turn.manifest.engine.api
        if fault.status == 404 and api == "responses":
            return {fault.kind: "Check --base-url and --model. A server with no Responses API needs --api chat."}
        if fault.status == 400 and "/responses" in fault.said and api != "responses":
            return {fault.kind: "Start a new session with --api responses."}
        if fault.status == 404:
            return {fault.kind: "Check --base-url and --model."}
        if fault.kind == faults.AUTHENTICATION and self._key_name:
            return {fault.kind: f"Check the key in {self._key_name}."}
        if fault.retry_at_s:
            return {fault.kind: f"It asks for a wait of {max(0, fault.retry_at_s - time.time()):.0f} s."}
        return {faults.AUTHENTICATION: "Name a key's variable with --api-key-env."}
