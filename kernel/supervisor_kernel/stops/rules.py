"""What is done about a judged stop: modes, budgets and goals."""

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded
from supervisor_proto.v1.judge_pb2 import AgentStop, Judgement, NudgedStop
from supervisor_proto.v1.stops_pb2 import (
    GOAL_STATUS_ACTIVE,
    GOAL_STATUS_EXHAUSTED,
    GOAL_STATUS_MET,
    WATCH_MODE_ON,
    Goal,
    StopOutcome,
    Verdict,
    Watch,
)


def active_goal(watch: Watch) -> Goal:
    return watch.goal if watch.goal.status == GOAL_STATUS_ACTIVE else Goal()


def budget(watch: Watch) -> int:
    return watch.chosen_budget or (limits.NUDGES_WITH_A_GOAL if active_goal(watch).status else limits.NUDGES)


def nudged_so_far(watch: Watch, stop: AgentStop) -> list[NudgedStop]:
    """Our own count. A runtime's "already nudged" flag can be wrong."""
    return list(watch.nudged) if watch.request_id == stop.request_id else []


def decide(watch: Watch, stop: AgentStop, judgement: Judgement, *, stopped_by_person: bool) -> Verdict:
    """Also moves `watch` on, as the verdict requires."""
    nudged, goal = nudged_so_far(watch, stop), active_goal(watch)
    verdict = Verdict(session=watch.session, stop=stop, judgement=judgement, budget=budget(watch), goal=goal)
    in_a_row = sum(each.tool_calls >= len(stop.tools_used) for each in nudged)
    outcome, reason = StopOutcome.STOP_OUTCOME_LET_GO, f"Let go. {judgement.reason}"
    if stopped_by_person:
        reason = "Let go. A person stopped the turn."
    elif not judgement.nudge:
        verdict.needs_person = judgement.unfinished
    elif watch.mode != WATCH_MODE_ON:
        outcome, reason = StopOutcome.STOP_OUTCOME_SHADOWED, f"Would have nudged. {judgement.reason}"
    elif len(nudged) >= verdict.budget or 0 < stop.runtime_cap <= in_a_row:
        outcome, verdict.needs_person = StopOutcome.STOP_OUTCOME_OUT_OF_BUDGET, True
        limit = "the budget" if len(nudged) >= verdict.budget else "the runtime's own cap"
        reason = f"Let go unfinished after {len(nudged)} nudges, which is {limit}. {judgement.reason}"
    else:
        outcome, verdict.nudged = StopOutcome.STOP_OUTCOME_NUDGED, True
        nudged.append(NudgedStop(fingerprint=stop.fingerprint, tool_calls=len(stop.tools_used)))
        reason = f"Sent back, {len(nudged)} of {verdict.budget}. {judgement.reason}"
    verdict.outcome, verdict.reason, verdict.nudges = outcome, reason, len(nudged)

    # A goal that is over must not chase the next request.
    if goal.status and judgement.goal_met:
        watch.goal.status = GOAL_STATUS_MET
    elif goal.status and outcome == StopOutcome.STOP_OUTCOME_OUT_OF_BUDGET:
        watch.goal.status = GOAL_STATUS_EXHAUSTED
    watch.request_id, watch.last_reason, watch.runtime = stop.request_id, reason, stop.runtime
    del watch.nudged[:]
    watch.nudged.extend(nudged)
    return verdict


def check_goal(goal: Goal) -> None:
    if max(len(goal.condition), len(goal.check)) > limits.GOAL_CHARS:
        raise LimitExceeded(f"A goal and its check may each be {limits.GOAL_CHARS:,} characters at most.")
    if "\0" in goal.check or goal.check_timeout_ms > limits.OWN_COMMAND_MS_MAX:
        raise InvalidArgument("A check holds no null character, and may take a day at most.", field="check")


def check_budget(nudges: int) -> None:
    if not 1 <= nudges <= limits.NUDGES_MAX:
        raise InvalidArgument(f"The budget is from 1 to {limits.NUDGES_MAX} nudges, not {nudges}.", field="budget")
