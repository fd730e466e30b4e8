"""A forge's REST API: its errors, its pages and its rate limit, which the three forges have much in common."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from supervisor_agents.forges.transports import Reply, Transport
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ForgeRefused, ForgeUnavailable
from supervisor_proto.runtime.text import one_line

# As a forge sent it.
Json = Any

# GitHub asks for a minute where it gives no time.
_DEFAULT_WAIT_S = 60
_LONGEST_WAIT_S = 3600


class Refusal(ForgeRefused):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Route(NamedTuple):
    """How one kind of forge is reached."""

    send: Transport
    # The query that asks for its largest page.
    page_size: Mapping[str, int]
    how_to_log_in: str


@dataclass
class Quota:
    """One forge's rate limit, as it last told us. No request is sent before these times."""

    spent_until: float = 0
    # For polling, which leaves the last requests to the user.
    low_until: float = 0

    def note(self, reply: Reply) -> bool:
        """True if the reply is a refusal for the limit's sake."""
        now = time.time()
        remaining, reset, most = (_rate_header(reply.headers, name) for name in ("remaining", "reset", "limit"))
        reset_at = min(reset, now + _LONGEST_WAIT_S) if reset and reset > now else now + _DEFAULT_WAIT_S
        if remaining is not None and remaining <= min(limits.FORGE_RESERVE, (most or 1000) // 10):
            self.low_until = reset_at
        retry_after = reply.headers.get("retry-after", "")
        is_about_limit = remaining == 0 or retry_after or "rate limit" in reply.text.lower()
        if not (reply.status == 429 or (reply.status == 403 and is_about_limit)):
            return False
        if retry_after.isdecimal():
            self.spent_until = now + min(int(retry_after), _LONGEST_WAIT_S)
        else:
            self.spent_until = reset_at if remaining == 0 else now + _DEFAULT_WAIT_S
        return True


class Api:
    def __init__(self, route: Route, host: str, quota: Quota, *, is_polling: bool) -> None:
        self._send, self._page_size, self._how_to_log_in = route
        self._host, self._quota, self._is_polling = host, quota, is_polling

    def call(self, method: str, path: str, body: object = None) -> Json:
        return self._json(self._reply(method, path, body))

    def get(self, path: str) -> Json:
        return self.call("GET", path)

    def find(self, path: str) -> Json | None:
        """None if there is no such thing."""
        try:
            return self.get(path)
        except Refusal as refusal:
            if refusal.status in (404, 410):
                return None
            raise

    def text_or_empty(self, path: str) -> str:
        """For a log, which may have expired, or be kept somewhere that cannot be reached."""
        try:
            return self._reply("GET", path, None).text
        except (ForgeRefused, ForgeUnavailable):
            return ""

    def pages(self, path: str, query: Mapping[str, str] | None = None, *, key: str = "") -> Iterator[Json]:
        """Every item of a list. With `key`, each page is an object that has its items under that."""
        seen = 0
        for page in range(1, limits.FORGE_PAGES + 1):
            reply = self._reply("GET", f"{path}?{urlencode({**(query or {}), **self._page_size, 'page': page})}", None)
            items = (self._json(reply)[key] if key else self._json(reply)) or []
            yield from items
            seen += len(items)
            total = reply.headers.get("x-total-count", "")
            has_more = 'rel="next"' in reply.headers.get("link", "") or (total.isdecimal() and int(total) > seen)
            if not (items and has_more):
                return
        raise ForgeRefused(f"{self._host} has more than {limits.FORGE_PAGES} pages of {path}, which is the limit.")

    def _reply(self, method: str, path: str, body: object) -> Reply:
        not_before = max(self._quota.spent_until, self._quota.low_until if self._is_polling else 0)
        if not_before > time.time():
            raise self._limited(not_before)
        reply = self._send(method, path, body)
        if self._quota.note(reply):
            raise self._limited(self._quota.spent_until)
        if reply.status >= 500 or reply.status == 408:
            raise ForgeUnavailable(f"{self._host} is not working: it answered {reply.status}.")
        if reply.status == 401:
            raise Refusal(f"{self._host} refused the login. {self._how_to_log_in}", reply.status)
        if reply.status >= 300:
            hint = " The project may have moved, or the login may not see it." if reply.status in (301, 404) else ""
            what = f"{method} {path.partition('?')[0]}"
            raise Refusal(f"{self._host} answered {reply.status} to {what}: {_reason(reply)}.{hint}", reply.status)
        return reply

    def _json(self, reply: Reply) -> Json:
        try:
            # A lone surrogate cannot be stored.
            return json.loads(json.dumps(json.loads(reply.text), ensure_ascii=False).encode(errors="replace"))
        except ValueError:
            raise ForgeUnavailable(f"{self._host} answered with something other than JSON.") from None

    def _limited(self, until: float) -> ForgeUnavailable:
        when = time.strftime("%H:%M:%S", time.localtime(until))
        return ForgeUnavailable(f"The rate limit of {self._host} is used up, or nearly, until {when}.")


def _rate_header(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(f"x-ratelimit-{name}") or headers.get(f"ratelimit-{name}", "")
    return int(value) if value.isdecimal() else None


def _reason(reply: Reply) -> str:
    try:
        said = json.loads(reply.text)
        details = [each.get("message", "") for each in said.get("errors") or [] if isinstance(each, dict)]
        text = ". ".join(filter(None, [str(said.get("message") or said.get("error") or ""), *details]))
    except (ValueError, AttributeError):
        text = ""
    return one_line(text, 300).rstrip(".") or "it gave no reason"
