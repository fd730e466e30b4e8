"""Lane states by their short names, and the board's settings as this process's environment gives them."""

from collections.abc import Iterable

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import duration_variable, word
from supervisor_proto.v1.lanes_pb2 import Lane, LaneState, Retention, SilenceBudgets

RUNNING = LaneState.LANE_STATE_RUNNING
WORKING_TOOL = LaneState.LANE_STATE_WORKING_TOOL
WAITING_INPUT = LaneState.LANE_STATE_WAITING_INPUT
QUIET = LaneState.LANE_STATE_QUIET
STALLED = LaneState.LANE_STATE_STALLED
ORPHAN = LaneState.LANE_STATE_ORPHAN
DONE = LaneState.LANE_STATE_DONE
FAILED = LaneState.LANE_STATE_FAILED
DIED = LaneState.LANE_STATE_DIED
CORRUPT = LaneState.LANE_STATE_CORRUPT

ENDED_BADLY = {FAILED, DIED, CORRUPT}
TERMINAL = {DONE, *ENDED_BADLY}
STUCK = {WAITING_INPUT, STALLED, ORPHAN}
ATTENTION_FIRST = [DIED, CORRUPT, FAILED, ORPHAN, STALLED, WAITING_INPUT, QUIET, WORKING_TOOL, RUNNING, DONE]


def standing(lane: Lane) -> str:
    """What to call its state to a person. A job that was cancelled has not failed, and a queued one is not quiet."""
    if lane.job_status and (lane.ended_ms or lane.state == QUIET):
        return lane.job_status.upper()
    return word(LaneState, lane.state)


def in_order(lanes: Iterable[Lane]) -> list[Lane]:
    return sorted(lanes, key=lambda lane: (lane.task, ATTENTION_FIRST.index(lane.state), lane.lane))


def configured_budgets() -> SilenceBudgets:
    return SilenceBudgets(
        stall_after_ms=duration_variable("AGENT_SWITCHBOARD_STALL_AFTER") or 0,
        tool_stall_after_ms=duration_variable("AGENT_SWITCHBOARD_STALL_TOOL") or 0,
        quiet_after_ms=duration_variable("AGENT_SWITCHBOARD_QUIET_AFTER") or 0,
    )


def configured_retention() -> Retention:
    return Retention(
        done_expire_ms=duration_variable("AGENT_SWITCHBOARD_DONE_EXPIRE"),
        cold_after_ms=duration_variable("AGENT_SWITCHBOARD_COLD_AFTER"),
    )


def kernel_retention() -> Retention:
    retention = Retention(done_expire_ms=limits.DONE_EXPIRE_MS, cold_after_ms=limits.COLD_AFTER_MS)
    retention.MergeFrom(configured_retention())
    return retention
