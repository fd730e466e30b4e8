"""Server-sent events, read by httpx2's parser."""

from collections.abc import AsyncIterable, AsyncIterator

import httpx2

from supervisor_proto.runtime import limits

# The data of the event that ends a Chat Completions stream.
DONE = b"[DONE]"


async def event_data(body: AsyncIterable[bytes], *, max_bytes: int | None = None) -> AsyncIterator[bytes]:
    """The data of each event that has any. Raises httpx2.SSEError for an event of over `max_bytes`."""
    # A response of our own, since the parser refuses any other content type, and some model servers give a wrong one.
    response = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=body, request=httpx2.Request("GET", "/")
    )
    async for event in httpx2.EventSource(response, max_bytes):
        if data := event.data.strip():
            yield data.encode()


async def reply_events(body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The JSON of each event of a model's reply, and DONE where the server sends that.

    A server that ignores `stream` answers with one object. That is given as the only event, with DONE after it.
    """
    unstreamed = bytearray()
    is_stream = False

    async def pieces() -> AsyncIterator[bytes]:
        async for piece in body:
            if not is_stream and len(unstreamed) <= limits.AGENT_FRAME_BYTES:
                unstreamed.extend(piece)
            yield piece
        # Without a blank line after it, the last event would be dropped.
        yield b"\n\n"

    async for data in event_data(pieces(), max_bytes=limits.AGENT_FRAME_BYTES):
        is_stream = True
        yield data
    if not is_stream:
        yield bytes(unstreamed)
        yield DONE
