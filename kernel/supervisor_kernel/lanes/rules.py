"""A lane's state, as a function of recorded facts and the clock, and the guards on starting and ending one."""

import json
import math
import signal
from collections.abc import Collection
from typing import NamedTuple

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Fenced, WrongStatus
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.words import format_duration, word
from supervisor_proto.v1.lanes_pb2 import Lane, LaneState, ReapConfirmation, SilenceBudgets
from supervisor_proto.v1.observer_pb2 import ActivitySource

_SOURCES = {
    ActivitySource.ACTIVITY_SOURCE_TRANSCRIPT: "its transcript",
    ActivitySource.ACTIVITY_SOURCE_OUTPUT: "its output file",
    ActivitySource.ACTIVITY_SOURCE_WRITES: "what its processes write",
}
_CANNOT_START = {126: " The program may not be executable.", 127: " The program may not exist."}


class Finding(NamedTuple):
    state: LaneState.ValueType
    reason: str
    exit_code: int | None = None
    # Zero unless the wrapper recorded it.
    ended_ms: int = 0


def budgets_of(lane: Lane, override: SilenceBudgets) -> SilenceBudgets:
    budgets = SilenceBudgets(stall_after_ms=limits.STALL_AFTER_MS, quiet_after_ms=limits.QUIET_AFTER_MS)
    budgets.MergeFrom(lane.budgets)
    budgets.MergeFrom(override)
    longer_ms = max(budgets.stall_after_ms, limits.STALL_AFTER_MS) * limits.OPEN_CALL_PATIENCE
    budgets.tool_stall_after_ms = budgets.tool_stall_after_ms or longer_ms
    return budgets


def while_alive(lane: Lane, looked_awake_ms: int, budgets: SilenceBudgets) -> Finding:
    """Silence is counted up to the last look and not up to now, because nothing is known of the time since."""
    seen, doing = lane.seen, lane.seen.doing
    if lane.orphaned:
        return Finding(board.ORPHAN, "The worker is alive and its wrapper is gone, so its exit code will not be known.")
    if doing.waiting_input:
        return Finding(board.WAITING_INPUT, "Its agent is waiting for a person to answer.")
    if not seen.source:
        return Finding(board.RUNNING, "The worker is alive. No activity can be seen, so silence proves nothing.")

    silence_ms = looked_awake_ms - lane.progress_awake_ms
    silent = f"{_SOURCES[seen.source].capitalize()} has not grown for over"
    call = "tool" if doing.open_tool else "model" if doing.open_model_call else ""
    stall_ms = budgets.tool_stall_after_ms if call else budgets.stall_after_ms
    if silence_ms >= stall_ms and not seen.interactive:
        during = f" in an open {call} call" if call else ""
        return Finding(board.STALLED, f"{silent} {format_duration(stall_ms)}{during}, which is its budget.")
    quiet_ms = max(stall_ms, budgets.quiet_after_ms) if call else budgets.quiet_after_ms
    if silence_ms >= quiet_ms:
        return Finding(board.QUIET, f"{silent} {format_duration(quiet_ms)}. That is a warning, not a failure.")
    if doing.open_tool:
        return Finding(board.WORKING_TOOL, f"A call of {doing.last_tool or 'a tool'} is open.")
    return Finding(board.RUNNING, f"The worker is alive and not yet quiet, going by {_SOURCES[seen.source]}.")


def next_budget_ends_ms(lane: Lane, looked_awake_ms: int, budgets: SilenceBudgets) -> float:
    """Until then, more of the same silence cannot change what `while_alive` finds."""
    lengths = (budgets.quiet_after_ms, budgets.stall_after_ms, budgets.tool_stall_after_ms)
    ends = [lane.progress_awake_ms + length for length in lengths]
    return min((end for end in ends if end > looked_awake_ms), default=math.inf)


def once_gone(lane: Lane, record: bytes | None) -> Finding:
    """For a run whose worker and wrapper have both ended. `record` is what the wrapper left in the spool."""
    if record is None:
        if lane.reaped:
            return Finding(board.DIED, "It was reaped, with no wrapper left to record its exit.")
        return Finding(board.DIED, "The worker and its wrapper are gone, and no exit was recorded.")
    try:
        fields = json.loads(record)
        run_id, code, killer, ended_ms = (fields[key] for key in ("run_id", "exit_code", "signal", "ended_ms"))
    except (ValueError, TypeError, KeyError, RecursionError):
        return Finding(board.CORRUPT, "The worker is gone, and its exit record cannot be read.")
    bounds = [(code, 256), (killer, 128), (ended_ms, 2**53)]
    if run_id != lane.run_id or not all(type(number) is int and 0 <= number < top for number, top in bounds):
        return Finding(board.CORRUPT, "The worker is gone, and its exit record is not one that its wrapper wrote.")
    if killer:
        name = signal.Signals(killer).name if killer in set(signal.Signals) else f"signal {killer}"
        reason = f"The worker was {'reaped with' if lane.reaped else 'ended by'} {name}."
    else:
        reason = f"The worker exited with code {code}.{_CANNOT_START.get(code, '')}"
    return Finding(board.FAILED if code else board.DONE, reason, code, ended_ms)


def refusal(lane: Lane, latest: Lane | None, live_in_task: int, capacity: int) -> tuple[str, str] | None:
    """Why this run may not start, as a word and as a message."""
    if latest and latest.state not in board.TERMINAL:
        held = f"{word(LaneState, latest.state)}, pid {latest.worker.pid}"
        return "lane_active", f"Lane {lane.lane} of task {lane.task} is live ({held}). Wait for it, or use another."
    if live_in_task >= capacity:
        full = f"Task {lane.task} has {live_in_task} live lanes, and its cap is {capacity}"
        return "capacity", f"{full}. Wait for one to end, or raise --max."
    return None


def check_reapable(lane: Lane, launchers: Collection[int], confirmation: ReapConfirmation | None) -> None:
    name = f"Lane {lane.lane}"
    if not lane.worker.pid:
        raise WrongStatus(f"{name} is not a worker process. Use `session interrupt` or `job cancel`.")
    if lane.lane.startswith("stall-"):
        raise WrongStatus(f"{name} is named stall-*, as a lane that looks into a stall is. It is never reaped.")
    if lane.state not in (board.STALLED, board.ORPHAN):
        raise WrongStatus(f"{name} is {word(LaneState, lane.state)}. Only a STALLED or ORPHAN lane can be reaped.")
    if lane.worker.pid in launchers:
        raise WrongStatus(f"{name} launched lanes that are still live, and a launcher is never reaped.")
    if confirmation and confirmation != ReapConfirmation(run_id=lane.run_id, pid=lane.worker.pid, program=lane.program):
        raise Fenced(f"The confirmation is for another run or process than lane {lane.lane} has now. Confirm it again.")
