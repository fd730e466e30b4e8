from supervisor_proto.runtime.errors import SupervisorError, is_refusal
from supervisor_proto.v1.records_pb2 import AttemptStatus

SUCCESS = 0
FAILED = 1
REFUSED = 2
TIMEOUT = 3
OUTCOME_UNKNOWN = 4
INTERRUPTED = 130

FOR_ATTEMPT = {
    AttemptStatus.ATTEMPT_STATUS_COMPLETED: SUCCESS,
    AttemptStatus.ATTEMPT_STATUS_FAILED: FAILED,
    AttemptStatus.ATTEMPT_STATUS_INTERRUPTED: INTERRUPTED,
    AttemptStatus.ATTEMPT_STATUS_OUTCOME_UNKNOWN: OUTCOME_UNKNOWN,
}


def for_error(error: SupervisorError) -> int:
    return REFUSED if is_refusal(error) else FAILED
