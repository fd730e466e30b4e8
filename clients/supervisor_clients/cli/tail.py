"""switchboard tail"""

import codecs
import os
import sys
import time
from typing import BinaryIO

import click

from supervisor_clients.cli.narration import Narrator
from supervisor_clients.cli.options import connect, lane_option, state_option, task_option
from supervisor_clients.cli.output import colour_of, say
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import lanes_pb2 as api

_POLL_MS = 200
# A transcript is found by the Observer's first looks at a lane.
_FINDING_FILES_MS = 5000


@click.command("tail", epilog="Example: switchboard tail --task auth --lane tests")
@task_option()
@lane_option
@click.option("-n", "count", type=click.IntRange(0), default=20, metavar="N", help="Start N lines back. Default: 20.")
@state_option
def command(task: str, lane: str, count: int) -> None:
    """Follow a lane's output file or transcript until it ends."""
    client = connect()
    run = _latest(client, task, lane)
    run = _follow_file(client, run, count) if run.kind == api.LANE_KIND_DISPATCH else _follow_turn(client, run)
    state = word(api.LaneState, run.state)
    say(f"{lane}: {state}. {run.reason}", err=True, fg=colour_of(state))


def _latest(client: Client, task: str, lane: str) -> api.Lane:
    return client.lanes.ListRuns(api.ListRunsRequest(task=task, lane=lane, limit=1)).runs[0]


def _after_a_moment(client: Client, run: api.Lane) -> api.Lane:
    time.sleep(_POLL_MS / 1000)
    runs = client.lanes.ListRuns(api.ListRunsRequest(task=run.task, lane=run.lane, limit=10)).runs
    return next((each for each in runs if each.run_id == run.run_id), runs[0])


def _follow_turn(client: Client, run: api.Lane) -> api.Lane:
    narrator = Narrator(live=False)
    if run.kind == api.LANE_KIND_JOB:
        from supervisor_clients.cli.job_progress import follow, get_job

        follow(client, get_job(client, run.run_id.partition("-")[0]), narrator)
        return _latest(client, run.task, run.lane)
    for entry in client.read_log(run.session, follow=True):
        if entry.attempt_id == run.run_id:
            narrator.tell(entry)
            if entry.attempt.ended_ms:
                break
    return _latest(client, run.task, run.lane)


def _follow_file(client: Client, run: api.Lane, count: int) -> api.Lane:
    while not (path := run.output_file or run.seen.transcript_path):
        if run.ended_ms or time.time() * 1000 > run.started_ms + _FINDING_FILES_MS:
            raise NotFound(
                f"Lane {run.lane} has no output file or transcript. Dispatch it with --log FILE or --detach."
            )
        run = _after_a_moment(client, run)
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    try:
        with open(path, "rb") as file:
            if os.path.sameopenfile(file.fileno(), sys.stdout.fileno()):
                raise InvalidArgument(
                    "This command prints to the lane's own output file, and would copy it for ever. Print elsewhere."
                )
            _seek_back(file, count)
            while True:
                if os.fstat(file.fileno()).st_size < file.tell():
                    file.seek(0)
                while data := file.read(limits.MIB):
                    say(click.unstyle(decoder.decode(data)), nl=False)
                if run.ended_ms:
                    return run
                run = _after_a_moment(client, run)
    except (FileNotFoundError, PermissionError) as error:
        raise NotFound(f"Cannot read {os.fsdecode(path)}: {error.strerror}.") from None


def _seek_back(file: BinaryIO, lines: int) -> None:
    end = file.seek(0, os.SEEK_END)
    file.seek(max(end - limits.MIB, 0))
    kept = file.read(limits.MIB).splitlines(keepends=True)[-lines:] if lines else []
    file.seek(-sum(map(len, kept)), os.SEEK_CUR)
