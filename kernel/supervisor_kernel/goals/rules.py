"""A session's goal, and its budget of nudges."""

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded
from supervisor_proto.v1.stops_pb2 import GOAL_STATUS_ACTIVE, Goal, Watch


def active_goal(watch: Watch) -> Goal:
    return watch.goal if watch.goal.status == GOAL_STATUS_ACTIVE else Goal()


def budget(watch: Watch) -> int:
    return watch.chosen_budget or (limits.NUDGES_WITH_A_GOAL if active_goal(watch).status else limits.NUDGES)


def check_goal(goal: Goal) -> None:
    if max(len(goal.condition), len(goal.check)) > limits.GOAL_CHARS:
        raise LimitExceeded(f"A goal and its check may each be {limits.GOAL_CHARS:,} characters at most.")
    if "\0" in goal.check or goal.check_timeout_ms > limits.OWN_COMMAND_MS_MAX:
        raise InvalidArgument("A check holds no null character, and may take a day at most.", field="check")


def check_budget(nudges: int) -> None:
    if not 1 <= nudges <= limits.NUDGES_MAX:
        raise InvalidArgument(f"The budget is from 1 to {limits.NUDGES_MAX} nudges, not {nudges}.", field="budget")
