"""A model server that plays a script. It stands in for the model alone, in the demo and in tests."""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from supervisor_agents.scripted import dialects
from supervisor_agents.scripted.script import Reply
from supervisor_proto.runtime import limits

_KEEP_ALIVE_S = 0.1


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    text: str
    # False once the reply has ended or the caller has hung up.
    is_open: bool = True

    @property
    def body(self) -> Any:
        return json.loads(self.text)


class ScriptedModel:
    """Serves on a free loopback port from a thread of its own, while it is entered."""

    def __init__(self, on_request: Callable[[Request], None] | None = None) -> None:
        self.requests: list[Request] = []
        self.origin = ""
        # If set, a longer request is refused as too long for the context. Four bytes count as a token.
        self.context_tokens = 0
        self._on_request = on_request
        self._script: list[Reply] = []
        self._failure: Reply | None = None
        self._socket = _bound_to(0)
        self._changed = threading.Condition()
        self._releases = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        application = web.Application(client_max_size=16 * limits.GRPC_MESSAGE_BYTES)
        application.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)

    def __enter__(self) -> Self:
        self._thread.start()
        self._run(self._runner.setup())
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.come_back()
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._runner.cleanup())
        self._socket.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

    def play(self, *replies: Reply | str) -> None:
        """Add to the script. A request takes the first reply that fits it."""
        with self._changed:
            self._script += [Reply(text=reply) if isinstance(reply, str) else reply for reply in replies]

    @contextmanager
    def failing(self, reply: Reply) -> Iterator[None]:
        """Meanwhile every request that `reply` fits gets it, and the script is left as it is."""
        self._failure = reply
        try:
            yield
        finally:
            self._failure = None

    def go_down(self) -> None:
        """Break the open connections, and refuse new ones until `come_back`."""
        self._run(self._stop_listening())

    def come_back(self) -> None:
        if not self._runner.sites:
            self._run(web.SockSite(self._runner, self._socket).start())

    def release(self) -> None:
        """Let the replies to all requests so far finish, if they are holding."""
        self._releases += 1

    def wait_until(self, condition: Callable[[], object], timeout_s: float = 90) -> None:
        """`condition` is looked at whenever a request arrives or ends."""
        with self._changed:
            if not self._changed.wait_for(condition, timeout_s):
                raise TimeoutError(f"The scripted model waited in vain, after {len(self.requests)} requests.")

    def wait_for_requests(self, count: int) -> None:
        self.wait_until(lambda: len(self.requests) >= count)

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _stop_listening(self) -> None:
        for site in self._runner.sites:
            port = self._socket.getsockname()[1]
            await site.stop()
            # Bound and not listening, so that nothing else is given the port in the meantime.
            self._socket = _bound_to(port)
        assert self._runner.server
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, incoming: web.Request) -> web.StreamResponse:
        dialect = next((each for end, each in dialects.BY_PATH_ENDING.items() if incoming.path.endswith(end)), None)
        if not dialect:
            raise web.HTTPNotFound
        request = Request(
            incoming.path, {name.lower(): value for name, value in incoming.headers.items()}, await incoming.text()
        )
        releases = self._releases
        with self._changed:
            self.requests.append(request)
            number, reply = len(self.requests), self._take_reply(request)
            self._changed.notify_all()
        if self._on_request:
            self._on_request(request)
        try:
            if reply.status != 200 or reply.body:
                body = reply.body or dialect.error_body(reply.status, reply.error_code, reply.text)
                return web.json_response(body, status=reply.status, headers=reply.headers)
            scripted = iter(reply.events) if reply.events is not None else None
            events = scripted or dialect.stream(reply, number, request.body.get("model", ""))
            return await self._stream(incoming, reply, dialect, events, releases)
        finally:
            with self._changed:
                request.is_open = False
                self._changed.notify_all()

    def _take_reply(self, request: Request) -> Reply:
        tokens = len(request.text) // 4
        if self.context_tokens and tokens > self.context_tokens:
            words = f"This model's maximum context length is {self.context_tokens} tokens, and you sent {tokens}."
            return Reply(status=400, error_code="context_length_exceeded", text=words)
        failure = self._failure
        if failure and failure.when in request.text:
            return failure
        for position, reply in enumerate(self._script):
            if reply.when in request.text:
                return reply if reply.repeat else self._script.pop(position)
        return Reply(status=400, text="The script has no reply left for this request.")

    async def _stream(
        self, incoming: web.Request, reply: Reply, dialect: dialects.Dialect, events: dialects.Events, releases: int
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **reply.headers})
        with suppress(ConnectionError):
            await response.prepare(incoming)
            for event in events:
                if event is not None:
                    await response.write(dialects.encode(event))
                    continue
                while reply.hold and releases == self._releases:
                    await response.write(dialects.encode(": ping"))
                    await asyncio.sleep(_KEEP_ALIVE_S)
                if reply.stream_error:
                    error = dialect.error_event(reply.stream_status, reply.error_code, reply.stream_error)
                    await response.write(dialects.encode(error))
                    break
                if reply.drop and incoming.transport:
                    incoming.transport.close()
                    break
        return response


def _bound_to(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound
