"""Playing the kernel's side of one `Run` stream, and noting what the engine does. No tool is ever run."""

import asyncio
import enum
import time
from dataclasses import dataclass, field

import grpc

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import from_rpc_error
from supervisor_proto.runtime.rpc.tasks import Outbox
from supervisor_proto.runtime.system.processes import end_tagged
from supervisor_proto.runtime.words import format_duration
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_USER, Message
from supervisor_proto.v1.engine_pb2 import Answer, History, RunRequest, RunResponse, Start
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceStub

NOTES = "hello\n"
# The answer to `identify` is held back this long, which gives any engine a time when it can only wait and beat.
HELD_LEASES = 2
_NOT_WORK = {"identify", "heartbeat", "notice", "diagnostic", "end", None}
_HISTORY = History(messages=[Message(role=ROLE_USER, text="Hello."), Message(role=ROLE_ASSISTANT, text="Hello.")])


class Plan(enum.Enum):
    WHOLE_TURN = "a whole turn"
    CLOSE_UNANSWERED = "while it waited for the answer to `identify`"
    CLOSE_AT_WORK = "while it was at work"


@dataclass(frozen=True)
class Heard:
    at_s: float
    response: RunResponse
    # Whether `identify` had been answered by then.
    may_work: bool

    @property
    def kind(self) -> str | None:
        return self.response.WhichOneof("response")

    @property
    def is_work(self) -> bool:
        return self.kind not in _NOT_WORK


@dataclass
class Probe:
    start: Start
    plan: Plan
    heard: list[Heard] = field(default_factory=list)
    opened_s: float = 0
    ended_s: float = 0
    answered: bool = False
    # Why the stream did not come to an orderly end.
    fault: str = ""
    outstayed: bool = False
    outbox: Outbox[RunRequest] = field(default_factory=Outbox)

    def of_kind(self, *kinds: str) -> list[Heard]:
        return [each for each in self.heard if each.kind in kinds]

    async def run(self, channel: grpc.aio.Channel, timeout_ms: int) -> None:
        self.outbox.send(RunRequest(history=_HISTORY))
        self.outbox.send(RunRequest(start=self.start))
        self.opened_s = time.monotonic()
        call = EngineServiceStub(channel).Run(aiter(self.outbox))
        size = 0
        try:
            async with asyncio.timeout(timeout_ms / 1000) as deadline:
                async for response in call:
                    self.heard.append(Heard(time.monotonic(), response, self.answered))
                    if (size := size + response.ByteSize() + 100) > limits.TURN_OUTPUT_BYTES:
                        self.fault = f"It passed the limit of {limits.TURN_OUTPUT_BYTES // limits.MIB} MiB of output."
                        break
                    if not self.outbox.closed and not self._respond(self.heard[-1]):
                        self.outbox.close()
                        deadline.reschedule(asyncio.get_running_loop().time() + limits.ENGINE_WIND_DOWN_S)
        except TimeoutError:
            self.outstayed = self.outbox.closed
            waited = f"{limits.ENGINE_WIND_DOWN_S}s after the kernel closed its side" if self.outstayed else ""
            self.fault = f"The stream was still open {waited or f'after {format_duration(timeout_ms)}'}."
        except grpc.RpcError as error:
            self.fault = f"The stream broke. {from_rpc_error(error)}"
        finally:
            self.ended_s = time.monotonic()
            self.outbox.close()
            call.cancel()
            await asyncio.to_thread(end_tagged, [self.start.attempt_id])

    def _respond(self, heard: Heard) -> bool:
        """False when it is time to close our side."""
        ask_id = heard.response.ask_id
        match heard.kind:
            case "end":
                return False
            case "identify" if self.plan is Plan.CLOSE_UNANSWERED:
                return False
            case "identify":
                held_ms = HELD_LEASES * self.start.options.lease_ms if self.plan is Plan.WHOLE_TURN else 0
                asyncio.get_running_loop().call_later(held_ms / 1000, self._admit, ask_id)
            case _ if heard.is_work and self.plan is not Plan.WHOLE_TURN:
                return False
            case "tool_call":
                is_offered = any(tool.name == heard.response.tool_call.tool for tool in self.start.manifest.tools)
                self._answer(Answer(ask_id=ask_id, ok=is_offered, text=NOTES if is_offered else "Unknown tool."))
            case "permission":
                self._answer(Answer(ask_id=ask_id, text="This is denied: the session is read-only."))
        return True

    def _admit(self, ask_id: int) -> None:
        self.answered = self.answered or not self.outbox.closed
        self._answer(Answer(ask_id=ask_id, ok=True))

    def _answer(self, answer: Answer) -> None:
        self.outbox.send(RunRequest(answer=answer))
