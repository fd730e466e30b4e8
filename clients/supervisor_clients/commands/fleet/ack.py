"""switchboard ack"""

import click

from supervisor_clients.display.output import print_json, say
from supervisor_clients.settings.options import TEXT, connect, result_options, task_option
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.lanes_pb2 import AcknowledgeRequest, LaneState


@click.command("ack", epilog="Example: switchboard ack --task auth --lane tests")
@task_option()
@click.option("--lane", type=TEXT, default="", metavar="L", help="Default: every lane of the task that has ended.")
@result_options
def command(task: str, lane: str, as_json: bool) -> None:
    """Take ended lanes off the board and out of the inbox."""
    runs = connect().lanes.Acknowledge(AcknowledgeRequest(task=task, lane=lane)).lanes
    shapes = [{"lane": run.lane, "run_id": run.run_id, "state": word(LaneState, run.state)} for run in runs]
    if as_json:
        print_json(shapes)
    else:
        named = ", ".join(f"{shape['lane']} ({shape['state']})" for shape in shapes)
        say(f"Acknowledged {named}." if runs else "There was nothing to acknowledge.")
