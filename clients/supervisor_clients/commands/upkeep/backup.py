"""agent-supervisor backup"""

import os

import click

from supervisor_clients.display.output import print_json, say
from supervisor_clients.settings.options import connect, result_options
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.kernel_pb2 import BackUpRequest
from supervisor_proto.v1.kernel_pb2_grpc import KernelServiceStub


@click.command("backup", epilog="Example: agent-supervisor backup ~/supervisor-record.db")
@click.argument("path", type=click.Path())
@result_options
def command(path: str, as_json: bool) -> None:
    """Copy the record to a file or a folder, even while jobs run.

    The copy is from one moment, and is checked. It holds prompts and output, but no worktree and no key.
    """
    made = connect().stub(KernelServiceStub).BackUp(BackUpRequest(path=storable(os.path.abspath(path))))
    if as_json:
        print_json({"path": made.path, "bytes": made.bytes})
    else:
        say(f"Copied the record to {made.path} ({made.bytes / 1e6:,.1f} MB).")
