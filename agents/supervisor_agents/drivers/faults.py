"""Which kind of failure a model call met. Every engine reports what it knows as a `Fault`, which decides that.

An HTTP status alone misleads: an empty account is a 429 at OpenAI and a 400 at Anthropic. It is also often missing,
since an error inside a stream has none, and most agents pass on only the words. So names, status and words all count.
They come from the provider, or from the agent's channel for errors. What the model says is never looked at.
"""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from supervisor_agents.drivers.turn import TurnFailed
from supervisor_agents.frames import count_at, dig, text_at, to_text
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import FailureKind

UNKNOWN = FailureKind.FAILURE_KIND_UNSPECIFIED
AUTHENTICATION = FailureKind.FAILURE_KIND_AUTHENTICATION
CONTEXT_OVERFLOW = FailureKind.FAILURE_KIND_CONTEXT_OVERFLOW
OUTAGE = FailureKind.FAILURE_KIND_OUTAGE
OUT_OF_CREDIT = FailureKind.FAILURE_KIND_OUT_OF_CREDIT
RATE_LIMITED = FailureKind.FAILURE_KIND_RATE_LIMITED
UNREACHABLE = FailureKind.FAILURE_KIND_UNREACHABLE


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_CREDIT = _any_of(
    r"insufficient[ _](quota|credits?|balance|funds)",
    r"credit[ _]balance",
    r"billing_(error|hard_limit|not_active)",
    r"no credits (remaining|left)|out of credits|requires more credits",
    r"credits are depleted|used all available credits",
    r"spend(ing)?[ _](limit|cap)|key limit exceeded|reached your specified .{0,20}usage limits",
    r"payment required",
    # Google words its limits for a minute in the same way, and then links to its page on rate limits.
    r"check your plan and billing details(?!.*(rate-limit|retry in))",
)
_OVERFLOW = _any_of(
    r"context.?(length|window|size|limit)|maximum (context|prompt length)",
    r"(prompt|input).(is )?too.long|too many tokens|(input|prompt) token count.{0,40}exceeds",
    # Moonshot, Alibaba, Groq, and Hugging Face's server.
    r"exceeded model token limit|range of input length|reduce the length of the messages",
    r"`inputs` tokens \+ `max_new_tokens` must be",
)
# How OpenAI and vLLM, Anthropic, llama.cpp, Google, Moonshot and Alibaba name the limit.
_CONTEXT_SIZE = _any_of(
    r"maximum (?:context|prompt) length is (\d+)",
    r"tokens exceed the configured limit of (\d+)",
    r"tokens > (\d+) maximum",
    r"context size \((\d+) tokens\)",
    r"number of tokens allowed \((\d+)\)",
    r"exceeded model token limit: (\d+)",
    r"range of input length should be \[1, (\d+)\]",
)
OVERFLOW_ADVICE = (
    "The request does not fit the model's context. Ask for less at once, or use a model with a larger one."
)
_REFUSED = _any_of(r"ECONNREFUSED|connection ?refused")
_NO_SUCH_MODEL = _any_of(
    r"model_not_found|no endpoints found|unknown model|no such model|\bmodel: ",
    r"\bmodels?\b.{0,120}(not found|not exist)",
)
# For a fault with no status. The first pattern that matches decides.
_KIND_BY_WORDS = [
    (_any_of(r"\b429\b|(usage|rate).?limit|too.many.requests|resource.{1,10}exhausted|quota exceeded"), RATE_LIMITED),
    (_OVERFLOW, CONTEXT_OVERFLOW),
    (_any_of(r"\b401\b|unauthori[sz]ed|authentication|(invalid|incorrect|expired).{0,12}(key|token)"), AUTHENTICATION),
    (
        _any_of(
            _REFUSED.pattern,
            r"ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|ENETDOWN|ETIMEDOUT|getaddrinfo",
            r"(cannot|unable to) connect|connection error|fetch failed|error sending request",
        ),
        UNREACHABLE,
    ),
    (_any_of(r"max_output_tokens"), FailureKind.FAILURE_KIND_TRUNCATED),
    (_any_of(r"invalid_(request|prompt)|content_(filter|policy)"), UNKNOWN),
    (
        _any_of(
            r"overload|at capacity|high demand|server.?error|\bapi_error|bad gateway|service.unavailable",
            r"ECONNRESET|connection (reset|lost|closed)|socket hang up|stream disconnected|\bterminated$",
            r"(request|gateway|stream) time(d )?out",
        ),
        OUTAGE,
    ),
]
_ADVICE = {
    CONTEXT_OVERFLOW: OVERFLOW_ADVICE,
    OUT_OF_CREDIT: "Add credit to the account, or raise its spending limit.",
    RATE_LIMITED: "Try again later.",
}


@dataclass(frozen=True)
class Fault:
    # The error's message.
    said: str
    # The HTTP status. Zero if there was none, or the agent does not tell.
    status: int = 0
    # The provider's and the agent's names for it, such as "insufficient_quota".
    names: str = ""
    # When to try again, in seconds since the epoch, if that was stated.
    retry_at_s: float = 0
    # The kind to assume if there is no status and the words do not tell.
    presumed: FailureKind.ValueType = UNKNOWN
    # The size of the model's context, if the error has a field for it.
    context_tokens: int = 0

    @property
    def kind(self) -> FailureKind.ValueType:
        if self.status == 402 or _NO_CREDIT.search(self._words):
            # A budget that refills by itself is a usage limit.
            return RATE_LIMITED if self.retry_at_s else OUT_OF_CREDIT
        if not self.status:
            return next((kind for sign, kind in _KIND_BY_WORDS if sign.search(self._words)), self.presumed)
        if self.status in (401, 403):
            return AUTHENTICATION
        if self.status == 429:
            return RATE_LIMITED
        # Some local servers answer 500 to a prompt that is too long.
        if self.status == 413 or _OVERFLOW.search(self._words):
            return CONTEXT_OVERFLOW
        if self.nothing_at_address:
            return UNREACHABLE
        # A 501 says that the server does not do this at all.
        is_temporary = self.status == 408 or (self.status >= 500 and self.status != 501)
        return OUTAGE if is_temporary else UNKNOWN

    @property
    def nothing_at_address(self) -> bool:
        """Whether the address is probably wrong, as opposed to the network being down."""
        if self.status == 404:
            # A mistyped model gets a 404 too, and no wait would mend that.
            return not _NO_SUCH_MODEL.search(self._words)
        return not self.status and bool(_REFUSED.search(self._words))

    def failure(self, opening: str, advice: Mapping[FailureKind.ValueType, str] | None = None) -> TurnFailed:
        """Its message is "OPENING: SAID. ADVICE", with the advice for its kind."""
        next_step = {**_ADVICE, **(advice or {})}.get(self.kind, "")
        message = f"{opening}: {one_line(self.said, 500).rstrip('.')}. {next_step}".strip()
        stated = _CONTEXT_SIZE.search(self._words)
        context_tokens = self.context_tokens or (int(next(filter(None, stated.groups()))[:9]) if stated else 0)
        return TurnFailed(
            message,
            self.kind,
            self.retry_at_s,
            nothing_at_address=self.nothing_at_address,
            context_tokens=context_tokens,
        )

    @property
    def _words(self) -> str:
        return " ".join(f"{self.names} {self.said[:2000]}".split())


def fault_in(
    body: Any, status: int = 0, headers: Mapping[str, str] | None = None, presumed: FailureKind.ValueType = UNKNOWN
) -> Fault:
    """Make a Fault of a provider's error, which is the body of a response or an event inside a stream."""
    # Google wraps its errors in a list.
    body = body[0] if isinstance(body, list) and body else body
    error = dig(body, "error") or body
    # Inside a stream, a gateway gives the status as the code.
    code = str(dig(error, "code"))
    stated_status = int(code) if re.fullmatch(r"[45]\d\d", code) else 0
    return Fault(
        said=text_at(error, "message") or text_at(error) or to_text(error),
        status=status or stated_status,
        names=" ".join(text_at(error, key) for key in ("code", "type", "status")),
        retry_at_s=_stated_retry_time((headers or {}).get("retry-after", ""), error),
        presumed=presumed,
        context_tokens=count_at(error, "n_ctx"),
    )


def _stated_retry_time(retry_after: str, error: Any) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return time.time() + float(retry_after)
    with suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after).timestamp()
    if resets_in_s := count_at(error, "resets_in_seconds"):
        return count_at(error, "resets_at") or time.time() + resets_in_s
    return count_at(error, "resets_at")
