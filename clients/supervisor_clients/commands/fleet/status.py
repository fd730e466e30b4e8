"""switchboard status"""

import sys
import time
from collections import Counter

import click

from supervisor_clients.display.output import clock_time, print_json, print_sparse_table, say
from supervisor_clients.pages.web_server import ensure_option, try_to_ensure_server
from supervisor_clients.settings.options import connect, quiet_after_option, result_options, task_option
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.board_json import status_json
from supervisor_proto.runtime.words import format_age
from supervisor_proto.v1 import lanes_pb2 as api

# Ages and silences move with no transition.
_REDRAW_MS = 2000
# The clock, the counts and the cursor.
_LINES_AROUND = 3


@click.command("status", epilog="Example: switchboard status --task auth --watch")
@task_option(required=False)
@quiet_after_option
@click.option("--all", "everything", is_flag=True, help="Include ended lanes that have left the board.")
@click.option("--watch", is_flag=True, help="Keep it up to date. With --json, one board to a line.")
@ensure_option
@result_options
def command(task: str, quiet_after: int | None, everything: bool, watch: bool, ensure: bool, as_json: bool) -> None:
    """Show every lane's state, those that need attention first."""
    try_to_ensure_server(ensure)
    client, budgets = connect(), board.configured_budgets()
    budgets.quiet_after_ms = quiet_after or budgets.quiet_after_ms
    view = api.BOARD_VIEW_ALL if everything else api.BOARD_VIEW_UNSPECIFIED
    redraws = watch and not as_json and sys.stdout.isatty()
    while True:
        answer = client.board(task, view=view, budgets=budgets)
        if redraws:
            click.clear()
            say(f"{clock_time(answer.at_ms)}  Ctrl-C to leave", dim=True)
        if as_json:
            print_json(status_json(answer), one_line=watch)
        else:
            # What needs attention is at the top, and must not scroll away.
            _print_board(answer, _rows_that_fit() if redraws else 0)
        if not watch:
            return
        deadline_ms = time.time_ns() // 1_000_000 + (_REDRAW_MS if redraws else 86_400_000)
        mode = api.WAIT_MODE_ANY_TRANSITION
        list(client.wait(api.WaitRequest(task=task, cursor=answer.cursor, mode=mode, deadline_ms=deadline_ms)))


def _rows_that_fit() -> int:
    # Imported here, since it loads three compression libraries.
    import shutil

    return max(shutil.get_terminal_size().lines - _LINES_AROUND, 1)


def _print_board(answer: api.GetBoardResponse, height: int) -> None:
    lanes = sorted(answer.lanes, key=lambda lane: board.ATTENTION_FIRST.index(lane.state))
    rows = [_row(lane, answer.at_ms) for lane in lanes]
    hint = "No lanes on the board. Start one with `agent-dispatch --task T --lane L --exec PROG`."
    print_sparse_table(rows, if_empty=hint, wrap=True, height=height)
    if len(rows) > 1:
        say(", ".join(f"{count} {state}" for state, count in Counter(row["state"] for row in rows).items()), dim=True)


def _row(lane: api.Lane, now_ms: int) -> dict[str, str]:
    return {
        "task": lane.task,
        "lane": lane.lane,
        "state": board.standing(lane),
        "program": lane.program,
        "pid": str(lane.worker.pid or ""),
        "ran for": format_age((lane.ended_ms or now_ms) - lane.started_ms),
        "silent": format_age(lane.silence_ms) if lane.HasField("silence_ms") else "",
        "channel": lane.channel,
        "why": lane.reason,
    }
