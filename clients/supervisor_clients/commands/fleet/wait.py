"""switchboard wait"""

import json
import sys
import threading
import time
from pathlib import Path

import click

from supervisor_clients.commands.fleet.advise import print_advice
from supervisor_clients.commands.fleet.watched_files import WatchedFiles
from supervisor_clients.display.output import say
from supervisor_clients.settings.options import DURATION, TEXT, connect, quiet_after_option, result_options, task_option
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.board_json import advice_json
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.system.paths import check_fleet_name
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1 import lanes_pb2 as api

_FILE_POLL_S = 0.1


@click.command("wait", epilog="Example: switchboard wait --task auth --json")
@task_option()
@click.option("--lane", "lanes", type=TEXT, multiple=True, metavar="L", help="Only this lane. Repeatable.")
@click.option("--watch-file", "files", type=click.Path(), multiple=True, help="Wake when it changes. Repeatable.")
@click.option(
    "--cursor", type=click.IntRange(0, 2**62), metavar="N", help="Report what came after this, and keep none."
)
@click.option("--all", "for_all", is_flag=True, help="Until every lane has ended, or a live one needs attention.")
@click.option("--alert-quiet", is_flag=True, help="Wake for QUIET too.")
@quiet_after_option
@click.option("--timeout", type=DURATION, default=limits.WAIT_MS // 1000, metavar="D", help="Default: 110s. Exit 3.")
@click.option("--advise", "advise_path", type=click.Path(path_type=Path), help="Default: ROOT/<task>/advise.json.")
@click.option("--interval", expose_value=False, hidden=True)
@click.option("--stay", is_flag=True, expose_value=False, hidden=True)
@result_options
def command(
    task: str,
    lanes: tuple[str, ...],
    files: tuple[str, ...],
    cursor: int | None,
    for_all: bool,
    alert_quiet: bool,
    quiet_after: int | None,
    timeout: int,
    advise_path: Path | None,
    as_json: bool,
) -> int:
    """Block until a lane ends, dies, stalls or needs input.

    It also wakes for a refused dispatch. What happened since the last wait is reported at once, and only once.
    """
    client = connect()
    folder = client.paths.task_folder(task)
    for lane in lanes:
        check_fleet_name(lane, "lane")
    request = api.WaitRequest(task=task, lanes=lanes, cursor=cursor, alert_quiet=alert_quiet)
    request.mode = api.WAIT_MODE_ALL if for_all else api.WAIT_MODE_UNSPECIFIED
    request.deadline_ms = time.time_ns() // 1_000_000 + timeout
    request.budgets.CopyFrom(board.configured_budgets())
    request.budgets.quiet_after_ms = quiet_after or request.budgets.quiet_after_ms
    watched = WatchedFiles(files, memory=folder / "watched.json" if cursor is None else None)

    advice = _wait(client, request, watched)
    try:
        replace_file(advise_path or folder / "advise.json", json.dumps(advice_json(advice), indent=2) + "\n")
    except OSError as error:
        say(f"warning: could not write {error.filename}: {error.strerror}.", err=True, fg="yellow")
    print_advice(advice, as_json)
    # Only what has really been printed counts as reported.
    sys.stdout.flush()
    if cursor is None:
        client.lanes.MarkReported(api.MarkReportedRequest(task=task, lanes=lanes, cursor=advice.cursor))
        watched.remember()
    return exit_codes.TIMEOUT if advice.severity == api.SEVERITY_TIMEOUT else exit_codes.SUCCESS


def _wait(client: Client, request: api.WaitRequest, watched: WatchedFiles) -> api.Advice:
    waiting, over = client.wait(request), threading.Event()

    def cancel_on_change() -> None:
        while not watched.changed() and not over.wait(_FILE_POLL_S):
            pass
        waiting.cancel()

    watcher = threading.Thread(target=cancel_on_change, daemon=True)
    if watched:
        watcher.start()
    answers = list(waiting)
    over.set()
    if watched:
        # Or a late look of its could be remembered, and never reported.
        watcher.join()
    if not answers:
        request.deadline_ms = 0
        answers = list(client.wait(request))
    advice = answers[0]
    if changed := watched.changed():
        advice.changed_file = storable(changed)
        if advice.severity == api.SEVERITY_TIMEOUT or advice.reason == "all_terminal":
            advice.severity, advice.reason = api.SEVERITY_ACTION, "watch_file"
    return advice
