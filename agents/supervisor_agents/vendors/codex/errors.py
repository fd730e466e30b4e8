"""What Codex tells of a model call that failed."""

from dataclasses import replace
from typing import Any

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.faults import Fault, fault_in
from supervisor_agents.drivers.turn import TurnFailed
from supervisor_agents.frames import count_at, dig, parse_frame, text_at


def fault_of(error: Any, limit_resets_s: int) -> Fault:
    # A name such as "serverOverloaded", or an object whose only key is one.
    info = dig(error, "codexErrorInfo")
    name = str(next(iter(info), "") if isinstance(info, dict) else info)
    said = text_at(error, "additionalDetails") or text_at(error, "message")
    # A provider's refusal comes as the whole body of its response.
    fault = fault_in(parse_frame(said.encode()) or said, count_at(info, name, "httpStatusCode"))
    presumed = faults.UNREACHABLE if name == "httpConnectionFailed" else faults.UNKNOWN
    fault = replace(fault, names=f"{name} {fault.names}", presumed=presumed)
    # The account's windows say nothing of when an outage ends.
    is_limit = name == "usageLimitExceeded" or fault.kind == faults.RATE_LIMITED
    return replace(fault, retry_at_s=limit_resets_s) if is_limit else fault


def failure(fault: Fault) -> TurnFailed:
    return fault.failure("Codex failed", {faults.AUTHENTICATION: "Run `codex login`, or check its key."})
