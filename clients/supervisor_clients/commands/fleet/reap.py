"""switchboard reap: the one place where a lane is signalled."""

import json
import os
import signal
import time
import uuid
from pathlib import Path

import click

from supervisor_clients.display.output import complain, print_json, say
from supervisor_clients.pages.web_server import is_server
from supervisor_clients.settings.options import connect, lane_option, result_options, task_option
from supervisor_proto.runtime.errors import InvalidArgument, WrongStatus
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.system.paths import check_fleet_name
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.lanes_pb2 import Lane, PermitReapRequest, ReapConfirmation

_NOT_CONFIRMED = 3
_GRACE_S = 5
_KEYS = ("lane", "run_id", "pid", "prog_base", "confirmed_at", "reason")
_CONFIRMATION_BYTES = 65536


@click.command("reap", epilog="Example: AGENT_SWITCHBOARD_REAPER=1 switchboard reap --task auth --lane tests --confirm")
@task_option()
@lane_option
@click.option("--confirm", is_flag=True, help="Write the confirmation for the lane as it stands, and use it.")
@result_options
def command(task: str, lane: str, confirm: bool, as_json: bool) -> int:
    """End a STALLED or ORPHAN worker: SIGTERM, then SIGKILL.

    It needs AGENT_SWITCHBOARD_REAPER=1, and a confirmation that names the run. Exit 2 is refused, 3 not confirmed.
    """
    if os.environ.get("AGENT_SWITCHBOARD_REAPER") != "1":
        raise WrongStatus("Reaping is off, so nothing was signalled. Set AGENT_SWITCHBOARD_REAPER=1 to allow it.")
    client = connect()
    check_fleet_name(lane, "lane")
    path = client.paths.task_folder(task) / f"reap-confirm-{lane}.json"
    request = PermitReapRequest(task=task, lane=lane, budgets=board.configured_budgets())
    run = client.lanes.PermitReap(request).lane
    if run.worker in identity.ancestors(os.getpid()):
        raise WrongStatus(f"Lane {lane} launched this command, and a launcher is never reaped.")
    if is_server(run.worker.pid):
        raise WrongStatus(f"Lane {lane} is the web server, which is never reaped. It leaves on SIGTERM.")
    try:
        if confirm:
            _write_confirmation(path, run)
        request.confirmation.CopyFrom(_take_confirmation(path, lane))
    except FileNotFoundError:
        complain(f"Not confirmed: there is no {path}.\nLook at the lane, then add --confirm.")
        return _NOT_CONFIRMED
    except OSError as error:
        raise InvalidArgument(f"Cannot use {path}: {error.strerror}. Nothing was signalled.") from None
    worker = client.lanes.PermitReap(request).lane.worker

    for number in (signal.SIGTERM, signal.SIGKILL):
        identity.send_signal(worker, number)
        if identity.wait_for_exit(worker, _GRACE_S):
            break
    else:
        complain(f"Pid {worker.pid} has survived SIGKILL. It may be stuck in the kernel, as on a dead mount.")
        return exit_codes.FAILED
    identity.wait_for_exit(run.wrapper, _GRACE_S)
    if as_json:
        print_json({"task": task, "lane": lane, "run_id": run.run_id, "pid": worker.pid, "signal": number.name})
    else:
        say(f"Reaped lane {lane}: pid {worker.pid} ended after {number.name}.")
    return exit_codes.SUCCESS


def _write_confirmation(path: Path, run: Lane) -> None:
    values = (run.lane, run.run_id, run.worker.pid, run.program, time.time(), run.reason)
    replace_file(path, json.dumps(dict(zip(_KEYS, values, strict=True))))


def _take_confirmation(path: Path, lane: str) -> ReapConfirmation:
    """It is spent whether or not it holds. Of two who race for it, the rename lets one win."""
    taken = path.replace(path.with_name(f".{uuid.uuid4().hex}.taken"))
    try:
        with taken.open("rb") as file:
            fields = json.loads(file.read(_CONFIRMATION_BYTES))
        if missing := [key for key in _KEYS if key not in fields]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        if fields["lane"] != lane:
            raise ValueError("it names another lane")
        return ReapConfirmation(run_id=fields["run_id"], pid=int(fields["pid"]), program=fields["prog_base"])
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidArgument(
            f"{path} is no confirmation: {error}. It was removed, and nothing was signalled."
        ) from None
    finally:
        taken.unlink()
