"""The bridge's error codes, and which one each refusal of the kernel gets."""

from enum import IntEnum

from supervisor_proto.runtime import errors


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    BAD_ID = 4000
    BAD_DIRECTORY = 4001
    INVALID_ARGUMENT = 4002
    NO_SUCH_SESSION = 4040
    NO_SUCH_DELEGATION = 4041
    NO_SUCH_JOB = 4042
    BUSY = 4090
    MODEL_FROZEN = 4091
    ROOT_FROZEN = 4092
    FENCED = 4093
    SESSION_UNUSABLE = 4094
    INTERNAL = 5000


_CODES: dict[type[errors.SupervisorError], Code] = {
    errors.AmbiguousId: Code.BAD_ID,
    errors.BadRoot: Code.BAD_DIRECTORY,
    errors.InvalidArgument: Code.INVALID_ARGUMENT,
    errors.LimitExceeded: Code.INVALID_ARGUMENT,
    errors.NotFound: Code.NO_SUCH_SESSION,
    errors.Busy: Code.BUSY,
    errors.Fenced: Code.FENCED,
    errors.Frozen: Code.SESSION_UNUSABLE,
    errors.WrongStatus: Code.SESSION_UNUSABLE,
    errors.EngineNotReady: Code.SESSION_UNUSABLE,
}
_FROZEN_FIELDS = {
    "root": Code.ROOT_FROZEN,
    **dict.fromkeys(["engine", "engine_address", "provider", "base_url", "model", "reasoning"], Code.MODEL_FROZEN),
}


class RpcError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def code_for(error: errors.SupervisorError) -> Code:
    if isinstance(error, errors.Frozen) and error.field in _FROZEN_FIELDS:
        return _FROZEN_FIELDS[error.field]
    return _CODES.get(type(error), Code.INTERNAL)
