"""What wakes a waiter, and what it is told to do next. Pure, like rules.py."""

from collections.abc import Collection, Sequence

from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.lanes_pb2 import Advice, Lane, LaneState, Severity, Transition, WaitMode, WaitRequest

_VERBS = {
    board.DONE: "review_done",
    board.FAILED: "review_done",
    board.DIED: "investigate_died",
    board.CORRUPT: "escalate_corrupt",
    board.ORPHAN: "investigate_orphan",
    board.STALLED: "inspect_stalled",
    board.WAITING_INPUT: "waiting_input",
}
_WARNINGS = {
    "inspect_stalled": "treat_as_dead",
    "investigate_orphan": "redispatch",
    "waiting_input": "redispatch",
    "investigate_died": "assume_finished",
    "escalate_corrupt": "assume_finished",
}


def wakes(transition: Transition, request: WaitRequest) -> bool:
    if request.mode == WaitMode.WAIT_MODE_ANY_TRANSITION or transition.to_state in board.STUCK:
        return True
    if transition.to_state == board.QUIET:
        return request.alert_quiet
    return request.mode != WaitMode.WAIT_MODE_ALL and bool(transition.refusal or transition.to_state in board.TERMINAL)


def all_terminal(lanes: Sequence[Lane], named: Collection[str]) -> bool:
    """Not while a named lane has yet to appear, or when there is none."""
    return bool(lanes) and all(lane.state in board.TERMINAL for lane in lanes) and {*named} <= {ln.lane for ln in lanes}


def complete(advice: Advice, causes: Sequence[Transition], named: Collection[str], *, standing: bool) -> Advice:
    """Fill in advice that has its transitions and lanes.

    `causes` are the transitions that woke the waiter. With `standing`, every lane counts as it stands, news or not.
    """
    advice.all_terminal = all_terminal(advice.lanes, named)
    states = [each.to_state for each in causes if not each.refusal]
    states += [lane.state for lane in advice.lanes if standing and lane.state in _VERBS]
    worst = min(states, key=board.ATTENTION_FIRST.index, default=None)
    refused = any(each.refusal for each in causes)
    if worst or refused:
        advice.reason = word(LaneState, worst).lower() if worst else "refused"
        only_silent = not refused and {*states} <= {board.STALLED, board.QUIET}
        advice.severity = Severity.SEVERITY_INSPECT if only_silent else Severity.SEVERITY_ACTION
    elif advice.all_terminal:
        advice.reason, advice.severity = "all_terminal", Severity.SEVERITY_ACTION
    else:
        advice.reason, advice.severity = "timeout", Severity.SEVERITY_TIMEOUT

    steps = [("retry_refuse", each.lane) for each in advice.transitions if each.refusal]
    steps += [_step(each, each.to_state) for each in advice.transitions if each.to_state in board.TERMINAL]
    due = set(_VERBS) if standing else board.STUCK
    steps += [_step(lane, lane.state) for lane in advice.lanes if lane.state in due]
    steps = list(dict.fromkeys(steps))
    advice.next[:] = [f"{verb}:{lane}" for verb, lane in steps] or ["rescan"]
    advice.do_not[:] = [f"{_WARNINGS[verb]}:{lane}" for verb, lane in steps if verb in _WARNINGS]
    return advice


def _step(record: Lane | Transition, state: LaneState.ValueType) -> tuple[str, str]:
    return "reaped" if record.reaped and state in board.TERMINAL else _VERBS[state], record.lane
