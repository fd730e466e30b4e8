"""One question to an OpenAI-compatible endpoint."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai

from supervisor_agents.frames import dig, frames_at, parse_frame, text_at
from supervisor_agents.harnesses.cli import ModelFailed, Question
from supervisor_agents.network.events import chat_chunks
from supervisor_agents.network.transport import transport_for
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.judge_pb2 import JudgeSettings


async def ask(settings: JudgeSettings, variables: dict[str, str], question: Question) -> str:
    key = variables.get(settings.api_key_env, "").strip()
    headers: dict[str, Any] = {} if key else {"Authorization": openai.Omit()}
    try:
        transport = transport_for(settings.base_url, variables)
        client = openai.AsyncOpenAI(
            base_url=settings.base_url, api_key=key or "none", http_client=transport, max_retries=0
        )
        async with client.chat.completions.with_streaming_response.create(
            model=settings.model,
            messages=[
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.evidence},
            ],
            stream=True,
            extra_headers=headers,
        ) as response:
            return "".join([_text_of(chunk) async for chunk in chat_chunks(_bounded(response.iter_bytes()))])
    except openai.APIStatusError as error:
        said = text_at(error.body, "message") or text_at(error.body) or error.message
        raise ModelFailed(f"It answered {error.status_code}: {one_line(said, 300)}") from None
    except (openai.APIError, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ModelFailed(f"It cannot be reached: {one_line(str(error.__cause__ or '') or str(error))}") from None


async def _bounded(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for piece in body:
        size += len(piece)
        if size > limits.JUDGE_REPLY_BYTES:
            raise ModelFailed(f"Its answer is longer than {limits.JUDGE_REPLY_BYTES // limits.MIB} MiB.")
        yield piece


def _text_of(data: bytes) -> str:
    chunk = parse_frame(data)
    if error := dig(chunk, "error"):
        raise ModelFailed(f"It failed in mid-reply: {one_line(text_at(error, 'message') or str(error), 300)}")
    choice = next(iter(frames_at(chunk, "choices")), None)
    return text_at(choice, "delta", "content") or text_at(choice, "message", "content")
