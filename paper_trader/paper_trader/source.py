"""Asking a kernel about the attempt that a claim says it came from."""

import os

from paper_trader import rules
from paper_trader.v1.trader_pb2 import Claim, SourceCheck, SourceVerdict
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import BadStateFile, NotFound, ServiceLost, Unavailable
from supervisor_proto.v1.sessions_pb2 import GetAttemptRequest

_KERNEL_TIMEOUT_S = 60


def check_source(claim: Claim, kernel_state: str) -> SourceCheck:
    """Blocks, and starts the kernel if it has left."""
    # A kernel would make a new, empty record at a mistyped path, and every attempt would be missing from it.
    if not (os.path.isabs(kernel_state) and os.path.isfile(kernel_state) and os.path.getsize(kernel_state)):
        raise BadStateFile(f"There is no kernel state file at {kernel_state}. Check --kernel-state.")
    try:
        with Client(kernel_state) as kernel:
            request = GetAttemptRequest(attempt_id=claim.source_attempt_id)
            check = rules.compare_source(claim, kernel.sessions.GetAttempt(request, timeout=_KERNEL_TIMEOUT_S).attempt)
    except NotFound:
        check = SourceCheck(verdict=SourceVerdict.SOURCE_VERDICT_NOT_FOUND)
    except BadStateFile as error:
        raise BadStateFile(str(error).replace("--state", "--kernel-state")) from None
    except Unavailable as error:
        # Passed on as it is, it would say that the trader had gone.
        raise ServiceLost(str(error)) from None
    check.kernel_state = kernel_state
    return check
