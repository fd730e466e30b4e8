"""What every gRPC server of ours has: health, reflection, tracing and typed errors."""

import gc
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from typing import Any, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from supervisor_proto.runtime.errors import SupervisorError, to_status
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.channels import SERVER_OPTIONS

log = logging.getLogger(__name__)

Context: TypeAlias = grpc.aio.ServicerContext[Any, Any]
# Entered around each call, given its method and headers. It may refuse the call by raising.
Admission: TypeAlias = Callable[[str, Mapping[str, str | bytes]], AbstractContextManager[object]]


def configure_logging(process: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {process}[%(process)d] %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("supervisor_proto", "supervisor_kernel", "supervisor_agents", "paper_trader"):
        logging.getLogger(package).setLevel(logging.INFO)


def prepare_process(process: str) -> None:
    """Call it once the imports are done."""
    configure_logging(process)
    tracing.start(process)
    # What was imported lives for ever, so no collection need look at it. Nearly all later objects are freed by their
    # counts, well before a collection of this size is due.
    gc.freeze()
    gc.set_threshold(20_000)


async def start_server(address: str, servicers: list[object], admit: Admission | None = None) -> grpc.aio.Server:
    """Serve instances of generated `...Servicer` classes. The caller must hold the lock that goes with `address`."""
    guard = _Guard(admit or (lambda method, headers: nullcontext()))
    server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=[*tracing.server_interceptors(), guard])
    names = [_register(servicer, server) for servicer in servicers]

    checker = health.aio.HealthServicer()
    for name in names:
        await checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)

    server.add_insecure_port(address)
    await server.start()
    return server


def _register(servicer: object, server: grpc.aio.Server) -> str:
    generated = next(base for base in type(servicer).__mro__ if base.__module__.endswith("_pb2_grpc"))
    getattr(sys.modules[generated.__module__], f"add_{generated.__name__}_to_server")(servicer, server)
    package = sys.modules[generated.__module__.removesuffix("_grpc")].DESCRIPTOR.package
    return f"{package}.{generated.__name__.removesuffix('Servicer')}"


class _Guard(grpc.aio.ServerInterceptor):
    """Admits each of our calls, and turns what it raises into a status with an ErrorDetail."""

    def __init__(self, admit: Admission) -> None:
        self._admit = admit

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = await continuation(details)
        if handler is None or details.method.startswith("/grpc."):
            return handler

        async def respond_once(request: object, context: Context) -> object:
            try:
                with self._admitted(details):
                    return await handler.unary_unary(request, context)
            except SupervisorError as error:
                await _abort(context, error)
                raise

        async def respond_with_stream(request: object, context: Context) -> AsyncIterator[object]:
            behaviour = handler.unary_stream or handler.stream_stream
            try:
                with self._admitted(details):
                    async with aclosing(behaviour(request, context)) as responses:
                        async for response in responses:
                            await context.write(response)
            except SupervisorError as error:
                await _abort(context, error)
            # The tracing interceptor needs a generator. But gRPC abandons one at its `yield` when the caller goes away,
            # and clean-up would wait for the garbage collector. Writing above makes it a prompt cancellation instead.
            return
            yield

        if not handler.response_streaming:
            return handler._replace(unary_unary=respond_once)
        kind = "stream_stream" if handler.request_streaming else "unary_stream"
        return handler._replace(**{kind: respond_with_stream})

    @contextmanager
    def _admitted(self, details: grpc.HandlerCallDetails) -> Iterator[None]:
        try:
            with self._admit(details.method, dict(details.invocation_metadata or ())):
                yield
        except (SupervisorError, grpc.aio.BaseError):
            raise
        except Exception as error:
            log.exception("%s failed", details.method)
            raise SupervisorError(f"Internal error ({type(error).__name__}). The log has the details.") from error


async def _abort(context: Context, error: SupervisorError) -> None:
    status = to_status(error)
    await context.abort(status.code, status.details, status.trailing_metadata)
