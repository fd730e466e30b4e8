"""One request to an OpenAI-compatible server, with its faults put into plain words."""

import asyncio
import email.utils
import functools
import re
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from supervisor_agents.engines.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, count_at, dig, parse_frame, text_at, to_text
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind

_CONNECT_TIMEOUT_S = 15
# These say that the request was turned away, so sending it again cannot repeat billable work.
_TURNED_AWAY = {429, 503, 529}
_USED_UP = {"insufficient_quota", "usage_limit_reached"}
_OVERFLOW = re.compile(r"context.(length|window|size)|maximum context|(prompt|input) is too long|too many tokens", re.I)


class ModelClient:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._url = turn.manifest.engine.base_url
        self._key_name = turn.start.worker.api_key_env
        key = turn.variables.get(self._key_name, "").strip()
        self._headers: dict[str, Any] = {} if key else {"Authorization": openai.Omit()}
        try:
            transport = transport_for(self._url, turn.variables)
        except (OSError, ValueError, ImportError) as error:
            raise TurnFailed(f"The proxy or SSL_CERT_FILE in your environment cannot be used: {error}") from None
        self._client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=key or "none",
            http_client=transport,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S),
        )

    async def stream(self, body: Frame, on_chunk: Callable[[Frame], None]) -> bool:
        """True if the server marked the end of its reply. Only a request that was turned away is sent again."""
        retries = 0
        while True:
            try:
                return await self._stream_once(body, on_chunk)
            except openai.APIStatusError as error:
                stated_s = _stated_wait_s(error.response.headers, error.body)
                wait_s = 2.0**retries if stated_s is None else stated_s
                can_retry = error.status_code in _TURNED_AWAY and not {str(error.code), str(error.type)} & _USED_UP
                if not can_retry or retries == limits.MODEL_RETRIES or wait_s > limits.MODEL_RETRY_WAIT_S:
                    raise self._refusal(error.status_code, error.body, stated_s) from None
                retries += 1
                self._turn.notice(
                    f"The provider answered {error.status_code}. "
                    f"Retry {retries} of {limits.MODEL_RETRIES} in {wait_s:g} s."
                )
                with self._turn.waiting_on_purpose():
                    await asyncio.sleep(wait_s)
            except openai.APIConnectionError as error:
                cause = str(error.__cause__ or "") or str(error)
                raise TurnFailed(
                    f"Could not reach {self._url}: {one_line(cause)}. Is the server running at that address?",
                    FailureKind.FAILURE_KIND_UNREACHABLE,
                ) from None
            except httpx2.HTTPError as error:
                message = f"The connection to {self._url} broke in mid-reply ({type(error).__name__}). Try again."
                raise TurnFailed(message, FailureKind.FAILURE_KIND_TRUNCATED) from None

    async def _stream_once(self, body: Frame, on_chunk: Callable[[Frame], None]) -> bool:
        # The raw stream, because the SDK's own hides the [DONE] that tells a whole reply from a cut one.
        request = self._client.chat.completions.with_streaming_response.create(
            model=body["model"], messages=[], stream=True, extra_body=body, extra_headers=self._headers
        )
        async with request as response:
            other_lines = bytearray()
            had_data = False
            async for line in _lines(response.iter_bytes()):
                if not line.startswith(b"data:"):
                    other_lines += b"" if had_data or len(other_lines) > limits.AGENT_FRAME_BYTES else line
                elif (data := line[5:].strip()) == b"[DONE]":
                    return True
                elif data:
                    had_data = True
                    on_chunk(self._chunk(data))
                    await self._turn.outbox.drain()
        if not had_data:
            # The server ignored `stream`, and answered with one JSON object.
            on_chunk(self._chunk(bytes(other_lines)))
        return not had_data

    def _chunk(self, data: bytes) -> Frame:
        if (chunk := parse_frame(data)) is None:
            raise TurnFailed(
                f"{self._url} sent no chat completion, but {one_line(data.decode(errors='replace'))!r}.",
                FailureKind.FAILURE_KIND_PROTOCOL,
            )
        if chunk.get("error"):
            raise self._refusal(None, chunk)
        return chunk

    def _refusal(self, status: int | None, body: object, wait_s: float | None = None) -> TurnFailed:
        error = dig(body, "error") or body
        said = one_line(text_at(error, "message") or text_at(error) or to_text(error), 500).rstrip(".")
        start = f"The provider answered {status}: {said}." if status else f"The provider failed in mid-reply: {said}."
        if status in (401, 403):
            advice = (
                f"Check the key in {self._key_name}." if self._key_name else "Name a key's variable with --api-key-env."
            )
            return TurnFailed(f"{start} {advice}", FailureKind.FAILURE_KIND_AUTHENTICATION)
        if status == 429 and wait_s is None:
            return TurnFailed(f"{start} Try again later.", FailureKind.FAILURE_KIND_RATE_LIMITED)
        if status == 429 and wait_s is not None:
            message = f"{start} It asks for a wait of {wait_s:.0f} s."
            return TurnFailed(message, FailureKind.FAILURE_KIND_RATE_LIMITED, time.time() + wait_s)
        if status == 413 or _OVERFLOW.search(f"{said} {text_at(error, 'code')}"):
            advice = "The conversation does not fit the model's context. Ask for less, or start a new session."
            return TurnFailed(f"{start} {advice}", FailureKind.FAILURE_KIND_CONTEXT_OVERFLOW)
        return TurnFailed(f"{start} Check --base-url and --model." if status == 404 else start)


async def _lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    partial = bytearray()
    async for piece in pieces:
        *ended, rest = re.split(rb"[\r\n]", piece)
        for line in ended:
            yield bytes(partial) + line
            partial.clear()
        partial += rest
        if len(partial) > limits.AGENT_FRAME_BYTES:
            too_long = f"The provider sent a line of over {limits.AGENT_FRAME_BYTES // limits.MIB} MiB."
            raise TurnFailed(too_long, FailureKind.FAILURE_KIND_LIMIT_EXCEEDED)
    yield bytes(partial)


def _stated_wait_s(headers: httpx2.Headers, body: object) -> float | None:
    asked = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", asked):
        return float(asked)
    with suppress(ValueError):
        return max(0, round(email.utils.parsedate_to_datetime(asked).timestamp() - time.time()))
    error = dig(body, "error") or body
    if resets_at := count_at(error, "resets_at"):
        return max(0, resets_at - time.time())
    return count_at(error, "resets_in_seconds") or None


def transport_for(url: str, variables: dict[str, str]) -> httpx2.AsyncClient:
    return _transport(_proxy_for(url, variables), variables.get("SSL_CERT_FILE"))


def _proxy_for(url: str, variables: dict[str, str]) -> str | None:
    """From the client's environment, not this process's."""
    settings = {
        name.lower().removesuffix("_proxy"): value
        for name, value in sorted(variables.items())
        if name.lower().endswith("_proxy")
    }
    parts = urlsplit(url)
    bypass = urllib.request.proxy_bypass_environment(parts.netloc, settings)  # type: ignore[attr-defined]
    if bypass or parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    return settings.get(parts.scheme) or settings.get("all") or None


@functools.lru_cache(maxsize=16)
def _transport(proxy: str | None, certificates: str | None) -> httpx2.AsyncClient:
    """Shared between turns, since loading certificates is slow. It holds no key."""
    verify = ssl.create_default_context(cafile=certificates) if certificates else True
    return openai.DefaultAsyncHttpxClient(proxy=proxy, verify=verify, trust_env=False)
