"""agent-supervisor goal"""

import click

from supervisor_clients.commands.stops import watched_session
from supervisor_clients.commands.stops.watched_session import Target, session_option
from supervisor_clients.display.output import print_fields, print_json
from supervisor_clients.settings.options import POSITIVE_DURATION, TEXT, connect, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.stops_pb2 import GetWatchRequest, Goal, GoalStatus, Watch, WatchMode

_CLEAR = {"clear", "stop", "off", "reset", "none", "cancel"}


@click.command("goal", epilog="Example: agent-supervisor goal --check 'npm test'")
@click.argument("words", nargs=-1, type=TEXT, metavar="[CONDITION|clear]")
@session_option
@click.option(
    "--check", type=TEXT, default="", metavar="CMD", help="A command that must exit 0. The supervisor runs it."
)
@click.option("--check-timeout", type=POSITIVE_DURATION, metavar="D", help="Default: 10m.")
@result_options
def command(words: tuple[str, ...], session: str, check: str, check_timeout: int | None, as_json: bool) -> None:
    """Keep sending an agent back until a goal is met.

    With no argument it shows the goal. A CONDITION in words needs a model to judge it, and --check needs none.
    """
    client, condition = connect(), " ".join(words).strip()
    if check.strip() and condition.lower() in {*_CLEAR, "status"}:
        raise InvalidArgument(f"--check sets a goal, so it cannot go with `{condition}`. Give one or the other.")
    if check_timeout and not check.strip():
        raise InvalidArgument("--check-timeout is for a check. Give it together with --check CMD.")
    target = watched_session.resolved(client, session)
    if condition.lower() in _CLEAR:
        watch = set_goal(client, target, Goal())
    elif check.strip() or condition.lower() not in ("", "status"):
        watch = set_goal(
            client, target, Goal(condition=condition, check=check.strip(), check_timeout_ms=check_timeout or 0)
        )
    else:
        watch = client.stops.GetWatch(GetWatchRequest(session=target.session)).watch
    print_watch(watch, as_json)


def set_goal(client: Client, target: Target, goal: Goal) -> Watch:
    request = watched_session.update_request(client, target)
    request.goal.CopyFrom(goal)
    return client.stops.UpdateWatch(request).watch


def print_watch(watch: Watch, as_json: bool) -> None:
    goal = watch.goal
    if as_json:
        shape = to_json(watch) | {"goal": to_json(goal) if goal.status else None, "nudges": len(watch.nudged)}
        return print_json({key: value for key, value in shape.items() if key != "nudged"})
    return print_fields(
        [
            ("session", watch.session),
            ("judge", word(WatchMode, watch.mode)),
            ("goal", word(GoalStatus, goal.status) or "none"),
            ("condition", goal.condition),
            ("check", goal.check),
            ("nudges", f"{len(watch.nudged)} of {watch.budget} used on the latest request"),
            ("last stop", watch.last_reason),
        ]
    )
