"""The hosted engine: our own loop, which is the same for every provider and wire format.

It calls the model, has the kernel run the tools that the model asked for, and repeats until a reply asks for none. A
reply counts only if the server finished it: one that was cut short fails the turn, and none of its tools is run.
"""

import asyncio

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.agents_md import read_instructions
from supervisor_agents.drivers.compaction.compactor import Compactor
from supervisor_agents.drivers.compaction.view import BYTES_PER_TOKEN
from supervisor_agents.drivers.listings import Listing, listing_of
from supervisor_agents.drivers.models.seals import Seals
from supervisor_agents.drivers.models.wire import Piece, Reply, Request, Stop, Wire, wire_of
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.engines.hosted import silent_limits
from supervisor_agents.engines.hosted.model_client import ModelClient
from supervisor_agents.frames import to_text
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.common_pb2 import ROLE_TOOL, ROLE_USER, AgentIdentity, FailureKind, Message

# A longer summary needs no cap to fit, and a cap counts thinking too, which could leave no room for the summary.
_CAPPED_SUMMARY_TOKENS = 1000


async def run(turn: Turn) -> None:
    engine = turn.manifest.engine
    with turn.idle_timeout_paused():
        wire, listing = await asyncio.to_thread(lambda: (wire_of(engine), listing_of(engine)))
    await turn.identify(AgentIdentity(name="agent-supervisor", version=__version__))
    own_instructions = "" if turn.start.only_compacts else await read_instructions(turn)
    loop = _Loop(turn, wire, listing, "\n\n".join(filter(None, [turn.manifest.system_prompt, own_instructions])))
    await (loop.compactor.compact_by_hand() if turn.start.only_compacts else loop.run())


class _Loop:
    def __init__(self, turn: Turn, wire: Wire, listing: Listing | None, instructions: str) -> None:
        self._turn, self._wire, self._listing, self._instructions = turn, wire, listing, instructions
        self._client = ModelClient(turn, wire)
        self._has_named_cut = False
        overhead = len(instructions.encode()) + sum(tool.ByteSize() for tool in turn.manifest.tools)
        self.compactor = Compactor(
            turn,
            self._ask_for_summary,
            context_tokens=listing.context_tokens if listing else 0,
            overhead_tokens=overhead // BYTES_PER_TOKEN,
        )

    async def run(self) -> None:
        turn = self._turn
        most_calls = turn.start.options.max_model_calls or limits.MODEL_CALLS_PER_TURN
        for _ in range(most_calls):
            message = await self.compactor.fitted(self._next_message)
            if not message.tool_calls:
                return
            answers = [turn.call_tool(call) for call in message.tool_calls]
            results = [
                Message(role=ROLE_TOOL, call_id=call.call_id, text=(await answer).text)
                for call, answer in zip(message.tool_calls, answers, strict=True)
            ]
            for result in results:
                turn.add_message(result)
            self.compactor.messages += [message, *results]
        raise TurnFailed(
            f"The turn reached its limit of {most_calls} model calls. "
            "Ask for less at once, or raise --max-model-calls.",
            FailureKind.FAILURE_KIND_LIMIT_EXCEEDED,
        )

    async def _next_message(self) -> Message:
        turn, manifest = self._turn, self._turn.manifest
        seals = Seals(Request(manifest.engine, self._instructions, self.compactor.to_send(), manifest.tools))
        try:
            reply, pieces = await self._call_model(seals.request, is_heard=True)
            self.compactor.note_tokens_read(reply.usage.input_tokens)
            _check_finished(reply, is_listed=bool(self._listing))
        except TurnFailed:
            # What it had said is no part of the reply that it may be asked for next.
            turn.take_message()
            raise
        if not self._has_named_cut and (warning := silent_limits.cut_prompt(seals.request, reply.usage)):
            self._has_named_cut = True
            turn.notice(warning)

        message = turn.take_message(reply.calls())
        message.reasoning = "".join(piece.reasoning for piece in pieces)
        if state := reply.state():
            message.engine_state = to_text(state).encode()
        if reply.is_bound_to_request:
            seals.seal(message)
        if message.text or message.tool_calls:
            turn.add_message(message)
        return message

    async def _ask_for_summary(self, instructions: str, text: str, most_tokens: int) -> str:
        cap = most_tokens if most_tokens < _CAPPED_SUMMARY_TOKENS and not self._listing else 0
        question = [Message(role=ROLE_USER, text=text)]
        request = Request(self._turn.manifest.engine, instructions, question, max_output_tokens=cap)
        reply, pieces = await self._call_model(request, is_heard=False)
        if reply.stop not in (Stop.OUTPUT_LIMIT, Stop.CONTEXT_FULL):
            _check_finished(reply, is_listed=bool(self._listing))
        return "".join(piece.text for piece in pieces)

    async def _call_model(self, request: Request, *, is_heard: bool) -> tuple[Reply, list[Piece]]:
        """With `is_heard`, the reply is the agent's own words, and goes to the log as it comes."""
        turn, engine, reply = self._turn, request.engine, self._wire.new_reply()
        pieces: list[Piece] = []

        def take(piece: Piece) -> None:
            pieces.append(piece)
            if any(piece):
                turn.note_progress()
            if is_heard:
                turn.think(piece.reasoning)
                turn.say(piece.text)

        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": engine.provider,
            "gen_ai.request.model": engine.model,
        }
        with tracing.span(f"chat {engine.model}", attributes) as span_attributes:
            try:
                await self._client.stream(self._wire.body(request), reply, take)
            finally:
                if self._listing and not reply.has_cost:
                    self._listing.estimate(reply.usage)
                turn.add_usage(reply.usage)
                span_attributes["gen_ai.usage.input_tokens"] = reply.usage.input_tokens
                span_attributes["gen_ai.usage.output_tokens"] = reply.usage.output_tokens
        return reply, pieces


def _check_finished(reply: Reply, *, is_listed: bool) -> None:
    # A listed model's provider says when its context is full. There a round total is chance, and must not be learned.
    may_be_filled = reply.stop is Stop.OUTPUT_LIMIT and not is_listed
    filled = silent_limits.context_filled(reply.usage) if may_be_filled else 0
    if filled or reply.stop is Stop.CONTEXT_FULL:
        message = f"The model's context filled up in mid-reply. {faults.OVERFLOW_ADVICE}"
        raise TurnFailed(message, faults.CONTEXT_OVERFLOW, context_tokens=filled)
    match reply.stop:
        case Stop.OUTPUT_LIMIT:
            message = "The reply was truncated at the model's output limit. Ask for less at once."
            raise TurnFailed(message, FailureKind.FAILURE_KIND_TRUNCATED)
        case Stop.REFUSED:
            raise TurnFailed(f"The provider stopped the reply ({one_line(reply.stop_reason)}).")
        case Stop.OVERLOADED:
            raise TurnFailed(f"The provider stopped the reply ({reply.stop_reason}).", faults.OUTAGE)
        case Stop.CUT_OFF:
            message = "The reply was truncated: the provider closed the stream before its end. Try again."
            raise TurnFailed(message, faults.OUTAGE)
