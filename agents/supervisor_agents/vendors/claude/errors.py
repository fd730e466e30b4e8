"""What Claude Code tells of a model call that failed."""

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.faults import Fault
from supervisor_agents.drivers.turn import TurnFailed
from supervisor_agents.frames import Frame, count_at, text_at, to_text
from supervisor_proto.runtime.text import one_line

LOGIN_ADVICE = "Run `claude` and log in, or check ANTHROPIC_API_KEY."


def fault_of_retry(retry: Frame) -> Fault:
    status, name = count_at(retry, "error_status"), text_at(retry, "error")
    # It retries only faults that it expects to be temporary.
    return Fault(f"{name} ({status})" if status else name, status, presumed=faults.OUTAGE)


def failure(result: Frame, api_error: Frame, *, limit_resets_s: int = 0, model: str = "") -> TurnFailed:
    """`api_error` is the message in which it reported the call's failure, if there was one."""
    said = text_at(result, "result") or to_text(result.get("errors") or result.get("subtype"))
    if result.get("terminal_reason") == "prompt_too_long":
        return Fault(said, names="prompt_too_long").failure("Claude Code failed")
    if not api_error:
        # The text may then be the model's own.
        return TurnFailed(f"Claude Code failed: {one_line(said, 500).rstrip('.')}.")

    status = count_at(result, "api_error_status") or (429 if limit_resets_s else 0)
    names = [text_at(api_error, "api_error_type"), text_at(api_error, "api_error_params", "connection_code")]
    # It blames the model for every 404. Believe that only of a model that the user named, and the API's own answer.
    if status != 404 or (model and "not_found_error" in names):
        names.append(text_at(api_error, "error"))
    else:
        said = "The model's address answered 404"
    fault = Fault(said, status, " ".join(names), limit_resets_s)
    if fault.kind == faults.AUTHENTICATION:
        return fault.failure("Claude Code wants a login", {faults.AUTHENTICATION: LOGIN_ADVICE})
    return fault.failure("Claude Code failed")
