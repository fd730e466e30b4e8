"""JSON-RPC 2.0, one object to a line."""

import json
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

from supervisor_gateway.stdio.errors import Code, RpcError, code_for
from supervisor_gateway.stdio.params import Params
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.text import one_line

log = logging.getLogger(__name__)

Json = dict[str, Any]
Methods = Mapping[str, Callable[[Params], Json]]


class Wire:
    """Requests are answered in order, and each before any event that it causes.

    Nothing is queued. When the reader is slow, writers block, and what they have yet to say waits in the kernel's log.
    """

    def __init__(self, requests: BinaryIO, output_fd: int) -> None:
        self._requests, self._output_fd = requests, output_fd
        self._writing = threading.Lock()
        self._between_requests = threading.Event()
        self._between_requests.set()
        self._after_reply: list[Json] = []

    def serve(self, methods: Methods) -> None:
        """Until the input ends. Raises ConnectionError if the output is closed first."""
        for line in self._lines():
            self._between_requests.clear()
            try:
                for frame in filter(None, [_answer(line, methods), *self._after_reply]):
                    self._write(frame)
            finally:
                self._after_reply.clear()
                self._between_requests.set()

    def emit(self, kind: str, session: str | None, payload: Json) -> None:
        """For any thread but one that is answering a request."""
        self._between_requests.wait()
        self._write(_event(kind, session, payload))

    def emit_after_reply(self, kind: str, session: str, payload: Json) -> None:
        self._after_reply.append(_event(kind, session, payload))

    def _lines(self) -> Iterator[bytes]:
        """Of a line that is too long, only enough is kept to show that."""
        while line := self._requests.readline(limits.BRIDGE_LINE_BYTES + 1):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = self._requests.readline(limits.MIB)
            if len(line := line.removesuffix(b"\n")) > limits.BRIDGE_LINE_BYTES or line.strip():
                yield line

    def _write(self, frame: Json) -> None:
        # ASCII only, so a frame can neither act on a terminal nor be split at a Unicode line break.
        data = memoryview(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        with self._writing:
            while data:
                data = data[os.write(self._output_fd, data) :]


def _event(kind: str, session: str | None, payload: Json) -> Json:
    return {"method": "event", "params": {"type": kind, "session_id": session, "payload": payload}}


def _answer(line: bytes, methods: Methods) -> Json | None:
    """None for a notification, even one that fails."""
    try:
        request = _parse(line)
    except RpcError as error:
        return {"id": None, **_failure(error.code, str(error))}
    if request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        return {"id": request.get("id"), **_failure(Code.INVALID_REQUEST, 'Send "jsonrpc": "2.0" and a "method".')}
    outcome = _call(methods, request["method"], request.get("params"))
    return {"id": request["id"], **outcome} if "id" in request else None


def _parse(line: bytes) -> Json:
    if len(line) > limits.BRIDGE_LINE_BYTES:
        raise RpcError(
            Code.INVALID_REQUEST, f"The line is over the limit of {limits.BRIDGE_LINE_BYTES // limits.MIB} MiB."
        )
    try:
        request = json.loads(line.decode("utf-8-sig"), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise RpcError(Code.PARSE_ERROR, f"The line is not JSON in UTF-8: {one_line(str(error), 200)}.") from None
    if not isinstance(request, dict):
        raise RpcError(Code.INVALID_REQUEST, "Send one JSON object on each line. Batches are not supported.")
    if type(request.get("id")) not in (str, int, float, type(None)):
        raise RpcError(Code.INVALID_REQUEST, "The id must be a string or a number.")
    return request


def _finite(text: str) -> float:
    """Python would read NaN and Infinity, and echo them in an id that no other parser accepts."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _call(methods: Methods, name: str, params: object) -> Json:
    if name not in methods:
        return _failure(Code.METHOD_NOT_FOUND, f"There is no method {one_line(name)!r}. gateway.ready lists them.")
    if params not in (None, []) and not isinstance(params, dict):
        return _failure(Code.INVALID_PARAMS, "params must be an object.")
    try:
        return {"result": methods[name](Params(params if isinstance(params, dict) else {}))}
    except RpcError as error:
        return _failure(error.code, str(error))
    except SupervisorError as error:
        return _failure(code_for(error), str(error))
    except Exception as error:
        log.exception("%s failed", name)
        return _failure(Code.INTERNAL, f"Internal error ({type(error).__name__}). The bridge's stderr has the details.")


def _failure(code: Code, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
