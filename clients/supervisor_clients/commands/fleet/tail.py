"""switchboard tail"""

import codecs
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import click

from supervisor_clients.display.narration import Narrator
from supervisor_clients.display.output import colour_of, print_json, say
from supervisor_clients.settings.options import connect, lane_option, result_options, task_option
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.records.lane_output import open_output, output_path
from supervisor_proto.runtime.text import without_colour
from supervisor_proto.v1 import lanes_pb2 as api
from supervisor_proto.v1.records_pb2 import LogEntry

_POLL_S = 0.2
# An agent takes a moment to begin its transcript.
_FINDING_FILES_MS = 5000
_RUNS_SEARCHED = 10


@click.command("tail", epilog="Example: switchboard tail --task auth --lane tests")
@task_option()
@lane_option
@click.option("-n", "count", type=click.IntRange(0), default=20, metavar="N", help="Start N lines back. Default: 20.")
@click.option(
    "--follow/--no-follow",
    "-f",
    default=None,
    help="Go on until it ends, as it does unless there is --json. With --json, one item to a line.",
)
@result_options
def command(task: str, lane: str, count: int, follow: bool | None, as_json: bool) -> None:
    """Follow a lane's output file or transcript until it ends."""
    follow = not as_json if follow is None else follow
    client, narrator = connect(), Narrator(live=False)
    run = client.lanes.ListRuns(api.ListRunsRequest(task=task, lane=lane, limit=1)).runs[0]
    items: list[object] = []
    give: Callable[[object], None] = partial(print_json, one_line=True) if follow else items.append

    if run.kind != api.LANE_KIND_DISPATCH:
        _tell_log(client, run, narrator, (lambda entry: give(to_json(entry))) if as_json else None, follow=follow)
    elif as_json:
        for line in _lines(_read_file(client, run, count, follow=follow)):
            give({"text": line})
    else:
        for text in _read_file(client, run, count, follow=follow):
            say(without_colour(text), nl=False)

    narrator.end_line()
    if as_json and not follow:
        print_json(items)
    run = _as_it_stands(client, run)
    state = board.standing(run)
    say(f"{lane}: {state}. {run.reason}", err=True, fg=colour_of(state))


def _as_it_stands(client: Client, run: api.Lane) -> api.Lane:
    runs = client.lanes.ListRuns(api.ListRunsRequest(task=run.task, lane=run.lane, limit=_RUNS_SEARCHED)).runs
    return next((each for each in runs if each.run_id == run.run_id), runs[0])


def _tell_log(
    client: Client, run: api.Lane, narrator: Narrator, tell: Callable[[LogEntry], None] | None, *, follow: bool
) -> None:
    is_job = run.kind == api.LANE_KIND_JOB
    if is_job and follow:
        from supervisor_clients.commands.jobs import progress

        progress.follow(client, progress.get_job(client, run.run_id.partition("-")[0]), narrator, tell)
        return
    # A job that is still queued has no session.
    for entry in client.read_log(run.session, follow=follow) if run.session else []:
        if is_job or entry.attempt_id == run.run_id:
            (tell or narrator.tell)(entry)
            if entry.attempt.ended_ms and not is_job:
                return


def _read_file(client: Client, run: api.Lane, count: int, *, follow: bool) -> Iterator[str]:
    while not output_path(run):
        # In a large fleet, the observer's first look may be long in coming.
        if run.ended_ms or (run.seen.key and time.time() * 1000 > run.started_ms + _FINDING_FILES_MS):
            raise NotFound(
                f"Lane {run.lane} has no output file or transcript. Dispatch it with --log FILE or --detach."
            )
        time.sleep(_POLL_S)
        run = _as_it_stands(client, run)
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with open_output(run, limits.MIB) as file:
        if os.path.sameopenfile(file.fileno(), sys.stdout.fileno()):
            raise InvalidArgument(
                "This command prints to the lane's own output file, and would copy it for ever. Print elsewhere."
            )
        lines = file.read(limits.MIB).splitlines(keepends=True)
        yield decoder.decode(b"".join(lines[-count:] if count else []))
        while follow:
            if os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)
            while data := file.read(limits.MIB):
                yield decoder.decode(data)
            if run.ended_ms:
                return
            time.sleep(_POLL_S)
            run = _as_it_stands(client, run)


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    """A line of over a MiB comes in parts."""
    rest = ""
    for piece in pieces:
        *whole, rest = (rest + piece).split("\n")
        yield from (line.removesuffix("\r") for line in whole)
        if len(rest) > limits.MIB:
            yield rest
            rest = ""
    if rest:
        yield rest
