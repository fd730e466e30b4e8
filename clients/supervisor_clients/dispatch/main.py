"""`agent-dispatch`"""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import click

from supervisor_clients.dispatch.launch import detached, run_lane
from supervisor_clients.display.output import print_json, say
from supervisor_clients.settings.options import TEXT, chosen_state, state_option
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, ServiceLost, StorageError, Unavailable
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.paths import StatePaths, check_fleet_name
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.terminal.command_line import CONTEXT_SETTINGS, run_and_exit
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.lanes_pb2 import AdmitLaneRequest, Lane

# Later arguments may be a prompt.
_EARLY_ARGUMENTS = 6


@click.command(
    context_settings=CONTEXT_SETTINGS | {"allow_interspersed_args": False},
    epilog='Example: agent-dispatch --task auth --lane tests --detach --exec claude -- -p "Fix the login tests."',
)
@click.option("--task", required=True, type=TEXT, metavar="T", help="The group of lanes that it belongs to.")
@click.option("--lane", required=True, type=TEXT, metavar="L", help="Its name. A lane has one live run at a time.")
@click.option(
    "--max",
    "capacity",
    type=click.IntRange(0, 2**31),
    default=limits.LANES_PER_TASK,
    envvar="AGENT_SWITCHBOARD_MAX",
    metavar="N",
    help="Refuse if the task has this many live lanes. Default: $AGENT_SWITCHBOARD_MAX, else 10.",
)
@click.option("--replace", is_flag=True, expose_value=False, help="Accepted, and changes nothing.")
@click.option("--report", type=TEXT, default="", metavar="FILE", help="Where its report will be. Shown by `status`.")
@click.option("--detach", is_flag=True, help="Return once it is admitted, with no input and its output in a log.")
@click.option("--log", type=click.Path(dir_okay=False, path_type=Path), help="Add the worker's output to this file.")
@click.option("--json", "as_json", is_flag=True, help="With --detach: print the task, lane, run id and log.")
@click.option(
    "--exec",
    "program",
    required=True,
    envvar="AGENT_SWITCHBOARD_WORKER",
    metavar="PROG",
    help="The worker. Default: $AGENT_SWITCHBOARD_WORKER.",
)
@click.argument("args", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS...]")
@state_option
@click.version_option(__version__, message="agent-dispatch %(version)s")
def command(
    task: str,
    lane: str,
    capacity: int,
    report: str,
    detach: bool,
    log: Path | None,
    as_json: bool,
    program: str,
    args: tuple[str, ...],
) -> None:
    """Run a worker as a lane. Its arguments, input, output, terminal, signals and exit code pass through."""
    paths = StatePaths.locate(chosen_state())
    folder = paths.task_folder(task)
    check_fleet_name(lane, "lane")
    if not program:
        raise InvalidArgument("--exec names no program.")
    if detach and not log:
        paths.create_folder()
        log = folder / f"{lane}.log"
    output = _open_log(log) if log else None
    run = Lane(task=task, lane=lane, run_id=uuid.uuid4().hex, report=report, budgets=board.configured_budgets())
    _describe_worker(run, program, args, [1, 2] if output is None else [output])

    become_wrapper = partial(run_lane, paths, AdmitLaneRequest(lane=run, capacity=capacity), [program, *args], output)
    try:
        detached(become_wrapper) if detach else become_wrapper()
    except (ServiceLost, StorageError, Unavailable) as error:
        raise InvalidArgument(f"Refused, since the lane could not be recorded. {error}") from None
    if as_json:
        print_json({"task": task, "lane": lane, "run_id": run.run_id, "log": str(log and log.absolute())})
    else:
        say(f"Started lane {lane} of task {task}. Its output is in {log}.", err=True, dim=True)


def _open_log(path: Path) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise InvalidArgument(
            f"Cannot write the log {error.filename}: {error.strerror}. Nothing was started."
        ) from None


def _describe_worker(run: Lane, program: str, args: Sequence[str], outputs: list[int]) -> None:
    watch = run.watch
    run.program = one_line(os.path.basename(program))
    run.channel = watch.channel = _channel(program, args[:_EARLY_ARGUMENTS])
    watch.key = run.run_id
    watch.settings.CopyFrom(observer_settings())
    watch.ancestors.extend(identity.ancestors(os.getpid()))
    with suppress(OSError):
        watch.cwd = os.getcwdb()
    for descriptor in outputs:
        with suppress(OSError):
            path = system.path_of_descriptor(descriptor)
            # A file that was unlinked has no name to watch it by.
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and os.path.exists(path) and path not in watch.output_paths:
                watch.output_paths.append(path)
    run.output_file = next(iter(watch.output_paths), b"")
    with suppress(OSError):
        run.output_offset = os.path.getsize(run.output_file)


def _channel(program: str, early: Sequence[str]) -> str:
    """To a shell, and to most programs that are not scripts, -c means something else."""
    flags = ("-c", "--channel") if _is_script(program) or (early and _is_script(early[0])) else ("--channel",)
    words = [part for word in early for part in (word.split("=", 1) if word.startswith("--channel=") else [word])]
    named = next((value for flag, value in pairwise(words) if flag in flags), "")
    return named if re.fullmatch(r"\w[\w.-]{0,99}", named) else ""


def _is_script(program: str) -> bool:
    with suppress(OSError, ValueError):
        if os.path.isfile(path := shutil.which(program) or program):
            with open(path, "rb") as file:
                return file.read(2) == b"#!"
    return False


def main() -> None:
    run_and_exit(command, "agent-dispatch")
