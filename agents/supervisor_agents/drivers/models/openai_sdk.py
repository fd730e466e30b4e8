"""Sending through OpenAI's SDK, with its retries off, since a billed call must never be made twice unseen.

The stream is read raw. The SDK's own hides the [DONE] that tells a whole reply from a cut one.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import openai

from supervisor_agents.drivers.faults import fault_in
from supervisor_agents.drivers.models.sending import TIMEOUT, NotAnswered, Refused
from supervisor_agents.drivers.models.wire import Server, Stream
from supervisor_agents.frames import Frame


def send_chat(server: Server, body: Frame) -> Stream:
    completions = _client(server).chat.completions.with_streaming_response
    return _bytes_of(
        completions.create(
            model=body["model"], messages=[], stream=True, extra_body=body, extra_headers=_headers(server)
        )
    )


def send_responses(server: Server, body: Frame) -> Stream:
    responses = _client(server).responses.with_streaming_response
    return _bytes_of(responses.create(stream=True, extra_body=body, extra_headers=_headers(server)))


def _client(server: Server) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=server.url, api_key=server.key or "none", http_client=server.transport, max_retries=0, timeout=TIMEOUT
    )


def _headers(server: Server) -> dict[str, Any]:
    return {} if server.key else {"Authorization": openai.Omit()}


@asynccontextmanager
async def _bytes_of(request: AbstractAsyncContextManager[Any]) -> AsyncIterator[AsyncIterator[bytes]]:
    try:
        async with request as response:
            yield response.iter_bytes()
    except openai.APIStatusError as error:
        raise Refused(fault_in(error.body, error.status_code, error.response.headers)) from None
    except openai.APIConnectionError as error:
        raise NotAnswered(str(error)) from error.__cause__
