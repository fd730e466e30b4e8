"""One question to a provider's model."""

import asyncio
from collections.abc import AsyncIterator

import httpx2

from supervisor_agents.drivers.faults import fault_in
from supervisor_agents.drivers.listings import listing_of
from supervisor_agents.drivers.models.sending import NotAnswered, Refused
from supervisor_agents.drivers.models.wire import Reply, Request, Server, wire_of
from supervisor_agents.frames import parse_frame
from supervisor_agents.harnesses.cli import Answer, ModelFailed, Question
from supervisor_agents.network.events import DONE, reply_events
from supervisor_agents.network.transport import transport_for
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import ROLE_USER, EngineSpec, Message


async def ask(engine: EngineSpec, key: str, variables: dict[str, str], question: Question) -> Answer:
    # An SDK takes most of a second to load, which other verdicts must not wait for.
    wire, listing = await asyncio.to_thread(lambda: (wire_of(engine), listing_of(engine)))
    body = wire.body(Request(engine, question.instructions, [Message(role=ROLE_USER, text=question.evidence)]))
    reply = wire.new_reply()
    try:
        server = Server(engine.base_url, key, transport_for(engine.base_url, variables))
        async with wire.send(server, body) as stream:
            text = "".join([_text_of(reply, data) async for data in reply_events(_bounded(stream)) if data != DONE])
    except Refused as error:
        raise ModelFailed(f"It answered {error.fault.status}: {one_line(error.fault.said, 300)}") from None
    except (NotAnswered, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ModelFailed(f"It cannot be reached: {one_line(str(error.__cause__ or '') or str(error))}") from None
    if listing and not reply.has_cost:
        listing.estimate(reply.usage)
    return Answer(text, reply.usage, engine.model)


async def _bounded(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for piece in body:
        size += len(piece)
        if size > limits.JUDGE_REPLY_BYTES:
            raise ModelFailed(f"Its answer is longer than {limits.JUDGE_REPLY_BYTES // limits.MIB} MiB.")
        yield piece


def _text_of(reply: Reply, data: bytes) -> str:
    event = parse_frame(data) or {}
    if error := reply.error_in(event):
        raise ModelFailed(f"It failed in mid-reply: {one_line(fault_in(error).said, 300)}")
    return reply.take(event).text
