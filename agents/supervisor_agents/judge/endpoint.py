"""One question to an OpenAI-compatible endpoint."""

from typing import Any

import httpx2
import openai

from supervisor_agents.engines.hosted.model_client import transport_for
from supervisor_agents.frames import dig, frames_at, parse_frame, text_at
from supervisor_agents.judge.models import ModelFailed, Question
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.judge_pb2 import JudgeSettings


async def ask(settings: JudgeSettings, variables: dict[str, str], question: Question) -> str:
    key = variables.get(settings.api_key_env, "").strip()
    headers: dict[str, Any] = {} if key else {"Authorization": openai.Omit()}
    body = bytearray()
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
            async for piece in response.iter_bytes():
                body += piece
                if len(body) > limits.JUDGE_REPLY_BYTES:
                    raise ModelFailed(f"Its answer is longer than {limits.JUDGE_REPLY_BYTES // limits.MIB} MiB.")
    except openai.APIStatusError as error:
        said = text_at(error.body, "message") or text_at(error.body) or error.message
        raise ModelFailed(f"It answered {error.status_code}: {one_line(said, 300)}") from None
    except (openai.APIError, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ModelFailed(f"It cannot be reached: {one_line(str(error.__cause__ or '') or str(error))}") from None
    return _text_of(bytes(body))


def _text_of(body: bytes) -> str:
    """Some servers ignore `stream`, and answer with one object."""
    events = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
    chunks = [parse_frame(event) for event in events or [body]]
    if error := next(filter(None, (dig(chunk, "error") for chunk in chunks)), None):
        raise ModelFailed(f"It failed in mid-reply: {one_line(text_at(error, 'message') or str(error), 300)}")
    choices = [choice for chunk in chunks for choice in frames_at(chunk, "choices")[:1]]
    return "".join(text_at(choice, "delta", "content") or text_at(choice, "message", "content") for choice in choices)
