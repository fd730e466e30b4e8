"""agent-supervisor restore"""

import json
import os
import subprocess
import sys

import click

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, print_json, say
from supervisor_clients.settings.options import connect, result_options
from supervisor_proto.runtime.errors import BadStateFile, ServiceLost


@click.command("restore", epilog="Example: agent-supervisor restore ~/supervisor-record.db")
@click.argument("path", type=click.Path(), required=False)
@click.option("--empty", is_flag=True, help="Start an empty record, in place of a copy.")
@result_options
def command(path: str | None, empty: bool, as_json: bool) -> None:
    """Go back to a copy of the record.

    The copy is checked first, and the record that it replaces is kept. Nothing is run again: jobs that were unfinished
    in the copy wait for you. Worktrees and branches are left as they are.
    """
    if empty == bool(path):
        raise click.UsageError("Give the path of a copy, or --empty.")
    argv = [sys.executable, "-P", "-m", "supervisor_kernel.backups", str(connect().paths.database)]
    done = subprocess.run([*argv, *([os.path.abspath(path)] if path else [])], stdout=subprocess.PIPE)
    if not done.stdout:
        raise ServiceLost(f"Restoring ended with code {done.returncode}. Run it again.")
    result = json.loads(done.stdout)
    if "error" in result:
        raise BadStateFile(result["error"])
    if as_json:
        print_json(result)
        return
    say(f"Restored the record as it was at {clock_time(result['as_of_ms'])}." if path else "Started an empty record.")
    if result["replaced"]:
        say(f"The one that it replaces is kept as {result['replaced']}.")
    say(on_state_file("`agent-supervisor doctor` lists any worktrees and branches that it does not know."))
