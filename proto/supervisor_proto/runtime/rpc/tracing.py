"""OpenTelemetry, loaded only when a standard OTEL_* variable asks for export.

Spans carry names, ids and counts. They never carry prompts, arguments, output or error text, any of which could hold
a secret.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from supervisor_proto.runtime.version import __version__

if TYPE_CHECKING:
    import grpc
    from opentelemetry.sdk.trace import TracerProvider

Attributes = dict[str, str | int]

_provider: "TracerProvider | None" = None


def is_wanted() -> bool:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower()
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or exporter not in ("", "otlp"):
        return False
    return bool(exporter or _otlp_setting("ENDPOINT"))


def start(process: str) -> None:
    global _provider
    if _provider or not is_wanted():
        return
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    product = os.environ.get("OTEL_SERVICE_NAME") or "agent-supervisor"
    resource: Attributes = {
        "service.name": f"{product}-{process}",
        "service.version": __version__,
        "process.pid": os.getpid(),
    }
    _provider = TracerProvider(resource=Resource.create(resource))
    _provider.add_span_processor(BatchSpanProcessor(_exporter()))
    trace.set_tracer_provider(_provider)


def flush() -> None:
    if _provider:
        _provider.force_flush(timeout_millis=2000)


@contextmanager
def span(
    name: str, attributes: Mapping[str, str | int] | None = None, parent: Mapping[str, str] | None = None
) -> Iterator[Attributes]:
    """Yields a dict for attributes that are known only later. Setting `error.type` marks the span as failed.

    `parent` is another process's `metadata`. Without it the parent is the current span.
    """
    late: Attributes = {}
    if not _provider:
        yield late
        return
    from opentelemetry.propagate import extract
    from opentelemetry.trace import StatusCode

    tracer = _provider.get_tracer("agent-supervisor", __version__)
    context = extract(dict(parent)) if parent else None
    with tracer.start_as_current_span(name, context, record_exception=False, set_status_on_exception=False) as current:
        try:
            yield late
        except Exception as error:
            late.setdefault("error.type", type(error).__name__)
            raise
        finally:
            current.set_attributes({key: value for key, value in {**(attributes or {}), **late}.items() if value != ""})
            if "error.type" in late:
                current.set_status(StatusCode.ERROR)


def metadata() -> tuple[tuple[str, str], ...]:
    """Headers that continue the current trace in the server.

    The library's client interceptors are not used because they wrap streams in generators, which cannot be cancelled.
    """
    if not _provider:
        return ()
    from opentelemetry.propagate import inject

    headers: dict[str, str] = {}
    inject(headers)
    return tuple(headers.items())


def server_interceptors() -> "list[grpc.aio.ServerInterceptor]":
    if not _provider:
        return []
    from opentelemetry.instrumentation import grpc as instrumentation

    library: Any = instrumentation
    return [library.aio_server_interceptor(_provider, lambda call: not call.method.startswith("/grpc."))]


def _otlp_setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _exporter() -> Any:
    if _otlp_setting("PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        return GrpcExporter()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter

    return HttpExporter()
