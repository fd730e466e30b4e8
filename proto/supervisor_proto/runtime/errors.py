"""The one error type that crosses processes, and its form on the wire."""

from typing import TYPE_CHECKING

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import clip
from supervisor_proto.v1.errors_pb2 import ErrorDetail, ErrorReason

if TYPE_CHECKING:
    import grpc

STATUS_CODES = {
    ErrorReason.ERROR_REASON_INVALID_ARGUMENT: "INVALID_ARGUMENT",
    ErrorReason.ERROR_REASON_NOT_FOUND: "NOT_FOUND",
    ErrorReason.ERROR_REASON_AMBIGUOUS_ID: "INVALID_ARGUMENT",
    ErrorReason.ERROR_REASON_BAD_ROOT: "INVALID_ARGUMENT",
    ErrorReason.ERROR_REASON_FROZEN: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_BUSY: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_FENCED: "ABORTED",
    ErrorReason.ERROR_REASON_WRONG_STATUS: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_ID_REUSED: "ALREADY_EXISTS",
    ErrorReason.ERROR_REASON_ENGINE_NOT_READY: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_LIMIT_EXCEEDED: "OUT_OF_RANGE",
    ErrorReason.ERROR_REASON_BAD_STATE_FILE: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_STORAGE: "RESOURCE_EXHAUSTED",
    ErrorReason.ERROR_REASON_VERSION_MISMATCH: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_UNAVAILABLE: "UNAVAILABLE",
    ErrorReason.ERROR_REASON_SERVICE_LOST: "INTERNAL",
    ErrorReason.ERROR_REASON_INTERNAL: "INTERNAL",
    ErrorReason.ERROR_REASON_GIT_FAILED: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_FORGE_REFUSED: "FAILED_PRECONDITION",
    ErrorReason.ERROR_REASON_FORGE_UNAVAILABLE: "ABORTED",
}
_DETAILS_KEY = "grpc-status-details-bin"
_BY_REASON: dict[ErrorReason.ValueType, type["SupervisorError"]] = {}


class SupervisorError(Exception):
    """A refusal or fault, worded for a person: the cause, then the next step. Programs match on the subclass."""

    reason = ErrorReason.ERROR_REASON_INTERNAL

    def __init__(self, message: str, *, field: str = "") -> None:
        super().__init__(clip(message, limits.ERROR_MESSAGE_BYTES))
        self.field = field

    def __init_subclass__(cls) -> None:
        _BY_REASON.setdefault(cls.reason, cls)


class InvalidArgument(SupervisorError):
    reason = ErrorReason.ERROR_REASON_INVALID_ARGUMENT


class NotFound(SupervisorError):
    reason = ErrorReason.ERROR_REASON_NOT_FOUND


class AmbiguousId(SupervisorError):
    reason = ErrorReason.ERROR_REASON_AMBIGUOUS_ID


class BadRoot(SupervisorError):
    reason = ErrorReason.ERROR_REASON_BAD_ROOT


class Frozen(SupervisorError):
    reason = ErrorReason.ERROR_REASON_FROZEN


class Busy(SupervisorError):
    reason = ErrorReason.ERROR_REASON_BUSY


class Fenced(SupervisorError):
    reason = ErrorReason.ERROR_REASON_FENCED


class WrongStatus(SupervisorError):
    reason = ErrorReason.ERROR_REASON_WRONG_STATUS


class IdReused(SupervisorError):
    reason = ErrorReason.ERROR_REASON_ID_REUSED


class EngineNotReady(SupervisorError):
    reason = ErrorReason.ERROR_REASON_ENGINE_NOT_READY


class LimitExceeded(SupervisorError):
    reason = ErrorReason.ERROR_REASON_LIMIT_EXCEEDED


class BadStateFile(SupervisorError):
    reason = ErrorReason.ERROR_REASON_BAD_STATE_FILE


class StorageError(SupervisorError):
    reason = ErrorReason.ERROR_REASON_STORAGE


class VersionMismatch(SupervisorError):
    reason = ErrorReason.ERROR_REASON_VERSION_MISMATCH


class Unavailable(SupervisorError):
    reason = ErrorReason.ERROR_REASON_UNAVAILABLE


class ServiceLost(SupervisorError):
    reason = ErrorReason.ERROR_REASON_SERVICE_LOST


class GitFailed(SupervisorError):
    reason = ErrorReason.ERROR_REASON_GIT_FAILED


class ForgeRefused(SupervisorError):
    reason = ErrorReason.ERROR_REASON_FORGE_REFUSED


class ForgeUnavailable(SupervisorError):
    reason = ErrorReason.ERROR_REASON_FORGE_UNAVAILABLE


def is_refusal(error: SupervisorError) -> bool:
    """False for a fault of ours or of the machine."""
    return type(error) not in (SupervisorError, ServiceLost, StorageError, Unavailable, ForgeUnavailable)


def from_os_error(error: OSError) -> SupervisorError:
    # Only getcwd fails so without naming a path.
    if isinstance(error, FileNotFoundError) and error.filename is None:
        return BadRoot("The current folder no longer exists. Change to another.")
    return SupervisorError(f"{error.filename or 'Input or output failed'}: {error.strerror or error}.")


def error_for(reason: ErrorReason.ValueType, message: str, field: str = "") -> SupervisorError:
    return _BY_REASON.get(reason, SupervisorError)(message, field=field)


def to_status(error: SupervisorError) -> "grpc.Status":
    from google.rpc import code_pb2, status_pb2
    from grpc_status import rpc_status

    status = status_pb2.Status(code=code_pb2.Code.Value(STATUS_CODES[error.reason]), message=str(error))
    status.details.add().Pack(ErrorDetail(reason=error.reason, field=error.field))
    return rpc_status.to_status(status)


def from_rpc_error(error: "grpc.RpcError") -> SupervisorError:
    """Rebuild the error that a server raised. A call that broke with no word from a server is `Unavailable`."""
    import grpc
    from google.rpc import status_pb2

    trailers: dict[str, str | bytes] = dict(tuple(error.trailing_metadata() or ()))  # type: ignore[arg-type]
    packed = trailers.get(_DETAILS_KEY)
    if isinstance(packed, bytes):
        status, detail = status_pb2.Status.FromString(packed), ErrorDetail()
        if any(each.Unpack(detail) for each in status.details):
            return error_for(detail.reason, status.message, detail.field)
    if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return Unavailable("The connection was lost.")
    if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
        return LimitExceeded(f"A message is too large to send: {error.details()}")
    return SupervisorError(f"A call failed: {error.details() or error.code().name}")
