"""A blocking connection to a server that starts on demand. Generated stubs take it in place of a channel."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, cast

import grpc

from supervisor_proto.runtime.errors import ServiceLost, SupervisorError, Unavailable, VersionMismatch, from_rpc_error
from supervisor_proto.runtime.rpc import daemon, tracing
from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS, VERSION_HEADER
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.version import __version__


class _HasPid(Protocol):
    pid: int


T = TypeVar("T")
Stopping = TypeVar("Stopping", bound=_HasPid)

_TRIES = 5
_STOP_TIMEOUT_S = 60


class Connection:
    """Starts the server when it is missing, sends a call again if it met no server, and raises `SupervisorError`s.

    Sending again is safe because every call is a read, is idempotent, or has a `request_id`, which is filled in here.
    It may be shared between threads.
    """

    def __init__(
        self,
        paths: StatePaths,
        name: str,
        module: str | None,
        on_other_version: Callable[[VersionMismatch], None] | None = None,
    ) -> None:
        """With no `module` to launch, a missing server is `Unavailable`."""
        self._paths, self._name, self._module = paths, name, module
        self._on_other_version = on_other_version
        self._lock = threading.Lock()
        self._channel: grpc.Channel | None = None
        self._closed = False

    def close(self) -> None:
        """End every open call, and refuse new ones."""
        with self._lock:
            self._closed = True
            if self._channel:
                self._channel.close()

    def stop_server(self, ask: Callable[[grpc.Channel, float], Stopping]) -> Stopping | None:
        """Return once the server is gone. `ask` makes its Stop call, with a timeout. None if none was running."""
        from supervisor_proto.runtime.system.processes import has_exited_within

        with closing(Connection(self._paths, self._name, None)) as passive:
            try:
                stopping = ask(cast(grpc.Channel, passive), _STOP_TIMEOUT_S)
            except Unavailable:
                return None
        if not has_exited_within(stopping.pid, _STOP_TIMEOUT_S):
            raise ServiceLost(f"The {self._name} (pid {stopping.pid}) has not stopped. See {self._paths.log}.")
        return stopping

    def unary_unary(self, method: str, **codecs: Any) -> Callable[..., Any]:
        def call(request: Any, timeout: float | None = None) -> Any:
            if "request_id" in request.DESCRIPTOR.fields_by_name and not request.request_id:
                request = _with_request_id(request)
            tries = 0
            while True:
                channel = self.channel(method)
                try:
                    return channel.unary_unary(method, **codecs)(request, timeout=timeout, metadata=_headers())
                except grpc.RpcError as error:
                    tries += 1
                    self.recover(channel, from_rpc_error(error), tries)

        return call

    def unary_stream(self, method: str, **codecs: Any) -> Callable[..., "Stream[Any]"]:
        def open_call(channel: grpc.Channel, request: Any) -> Any:
            return channel.unary_stream(method, **codecs)(request, metadata=_headers())

        return partial(Stream, self, open_call)

    def channel(self, for_method: str = "") -> grpc.Channel:
        with self._lock:
            if self._closed:
                raise Unavailable("The client was closed.")
            if not self._channel:
                if self._module:
                    daemon.ensure_running(self._paths, self._name, self._module, for_method)
                elif not daemon.is_listening(self._paths, self._name):
                    raise Unavailable(f"No {self._name} is running for {self._paths.database}.")
                self._channel = grpc.insecure_channel(self._paths.address(self._name), CHANNEL_OPTIONS)
            return self._channel

    def recover(self, channel: grpc.Channel, error: SupervisorError, tries: int) -> None:
        """Get ready to send a failed call again, or raise its error."""
        if isinstance(error, VersionMismatch) and self._on_other_version and tries < _TRIES:
            self._on_other_version(error)
        elif not isinstance(error, Unavailable):
            raise error from None
        elif tries >= _TRIES:
            raise Unavailable(f"The {self._name} keeps going away. See {self._paths.log}.") from None
        with self._lock:
            # Dropped, not closed: another thread may still be reading the end of a stream on it.
            if self._channel is channel:
                self._channel = None


class Stream(Generic[T]):
    """The responses of a streaming call. `cancel` may come from any thread, and ends the iteration quietly.

    A stream that breaks before its first response is opened again. Later it can be only if `resume` is set: a function
    that is given each response and moves the request's cursor past it.
    """

    def __init__(self, connection: Connection, open_call: Callable[[grpc.Channel, Any], Any], request: Any) -> None:
        self._connection, self._open_call, self._request = connection, open_call, request
        self._call: Any = None
        self._cancelled = False
        self._responses = self._read()
        self.resume: Callable[[T], None] | None = None

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        return next(self._responses)

    def cancel(self) -> None:
        self._cancelled = True
        if self._call:
            self._call.cancel()

    def _read(self) -> Iterator[T]:
        tries, began = 0, False
        while not self._cancelled:
            channel = self._connection.channel()
            self._call = self._open_call(channel, self._request)
            try:
                if not self._cancelled:
                    for response in self._call:
                        tries, began = 0, True
                        if self.resume:
                            self.resume(response)
                        yield response
                return
            except grpc.RpcError as error:
                if self._cancelled:
                    return
                if began and not self.resume:
                    raise from_rpc_error(error) from None
                tries += 1
                self._connection.recover(channel, from_rpc_error(error), tries)
            finally:
                self._call.cancel()


class Feed(Generic[T]):
    """Items of a stream that goes on across kernel restarts, with none lost or repeated."""

    def __init__(self, call: object, items: Callable[[Any], Iterable[T]], advance: Callable[[T], None]) -> None:
        def resume(response: Any) -> None:
            for item in items(response):
                advance(item)

        self._stream = cast(Stream[Any], call)
        self._stream.resume = resume
        self._items = (item for response in self._stream for item in items(response))

    def __iter__(self) -> Iterator[T]:
        return self._items

    def cancel(self) -> None:
        """End the iteration. Safe from any thread."""
        self._stream.cancel()


def _headers() -> tuple[tuple[str, str], ...]:
    return ((VERSION_HEADER, __version__), *tracing.metadata())


def _with_request_id(request: Any) -> Any:
    copy = type(request)(request_id=uuid.uuid4().hex)
    copy.MergeFrom(request)
    return copy
