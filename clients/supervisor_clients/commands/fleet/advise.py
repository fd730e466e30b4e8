"""switchboard advise"""

import click

from supervisor_clients.display.output import clock_time, colour_of, print_json, say
from supervisor_clients.settings.options import connect, result_options, task_option
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.board_json import advice_json
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.lanes_pb2 import Advice, AdviseRequest, LaneState, Severity


@click.command("advise", epilog="Example: switchboard advise --task auth --json")
@task_option()
@result_options
def command(task: str, as_json: bool) -> None:
    """Say what a task's lanes call for now. Waits for nothing, and takes nothing from `wait`."""
    advice = connect().lanes.Advise(AdviseRequest(task=task, budgets=board.configured_budgets())).advice
    print_advice(advice, as_json)


def print_advice(advice: Advice, as_json: bool) -> None:
    shape = advice_json(advice)
    if as_json:
        return print_json(shape)
    reasons = {(lane.run_id, lane.state): lane.reason for lane in advice.lanes}
    for each in advice.transitions:
        state = word(LaneState, each.to_state) or f"refused ({each.refusal})"
        if each.refusal or each.to_state in {*board.TERMINAL, *board.STUCK, board.QUIET}:
            say(f"{clock_time(each.at_ms)}  {each.lane}  ", nl=False)
            say(state, nl=False, fg=colour_of(state), bold=True)
            say(f"  {reasons.get((each.run_id, each.to_state), '')}".rstrip())
    if advice.changed_file:
        say(f"{advice.changed_file} changed.")
    elif advice.severity == Severity.SEVERITY_TIMEOUT:
        say("Nothing needs attention.")
    counts = ", ".join(f"{count} {state}" for state, count in shape["counts"].items()) or "no lanes"
    return say(f"{advice.task}: {counts}. Next: {' '.join(advice.next)}", dim=True)
