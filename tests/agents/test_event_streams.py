"""A reply's bytes, however a server frames them and the network cuts them up."""

import asyncio

import httpx2
import pytest

from supervisor_agents.network.events import DONE, reply_events
from supervisor_proto.runtime import limits


def chunks_of(body):
    async def byte_by_byte():
        for byte in body:
            yield bytes([byte])

    async def read():
        return [chunk async for chunk in reply_events(byte_by_byte())]

    return asyncio.run(read())


@pytest.mark.parametrize(
    ("body", "chunks"),
    [
        (b": ping\n\nevent: x\ndata: 1\n\ndata:\n\ndata: [DONE]\n\n", [b"1", DONE]),
        (b"data:1\r\n\r\ndata: 2\r\rdata: [DONE]", [b"1", b"2", DONE]),
        ("data: \u00e9\u2028\u00e9\n\n".encode(), ["\u00e9\u2028\u00e9".encode()]),
        (b"data: [1,\ndata: 2]\n\n", [b"[1,\n2]"]),
        (b'data: 1\n\ndata: {"cut', [b"1", b'{"cut']),
        (b'{\n"id": 1\n}', [b'{\n"id": 1\n}', DONE]),
    ],
    ids=["comments", "line ends", "wide characters", "two lines", "cut", "not a stream"],
)
def test_each_framing_gives_its_chunks(body, chunks):
    assert chunks_of(body) == chunks


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "AGENT_FRAME_BYTES", 10)

    with pytest.raises(httpx2.SSEError):
        chunks_of(b"data: 0123456789")
