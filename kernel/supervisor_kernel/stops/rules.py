"""What is done about a judged stop."""

from supervisor_kernel.goals.rules import active_goal, budget
from supervisor_proto.v1.judge_pb2 import STOP_CATEGORY_WAITING_FOR_USER_LEGITIMATE, AgentStop, Judgement, NudgedStop
from supervisor_proto.v1.stops_pb2 import (
    GOAL_STATUS_EXHAUSTED,
    GOAL_STATUS_MET,
    WATCH_MODE_ON,
    StopOutcome,
    Verdict,
    Watch,
)

_QUESTION_CHARS = 800


def nudged_so_far(watch: Watch, stop: AgentStop) -> list[NudgedStop]:
    """Our own count. A runtime's "already nudged" flag can be wrong."""
    return list(watch.nudged) if watch.request_id == stop.request_id else []


def may_be_waiting(stop: AgentStop, offline: Judgement) -> bool:
    return offline.category == STOP_CATEGORY_WAITING_FOR_USER_LEGITIMATE or ends_with_a_question(stop.final_message)


def ends_with_a_question(words: str) -> bool:
    return "?" in words[-_QUESTION_CHARS:]


def decide(watch: Watch, stop: AgentStop, judgement: Judgement, *, stopped_by_person: bool) -> Verdict:
    """Also moves `watch` on, as the verdict requires."""
    nudged, goal = nudged_so_far(watch, stop), active_goal(watch)
    verdict = Verdict(session=watch.session, stop=stop, judgement=judgement, budget=budget(watch), goal=goal)
    in_a_row = sum(each.tool_calls >= len(stop.tools_used) for each in nudged)
    outcome, reason = StopOutcome.STOP_OUTCOME_LET_GO, f"The agent may stop. {judgement.reason}"
    if stopped_by_person:
        reason = "The agent may stop. A person stopped the turn."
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
