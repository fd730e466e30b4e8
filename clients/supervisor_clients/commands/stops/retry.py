"""agent-supervisor retry"""

import click

from supervisor_clients.commands.stops import watched_session
from supervisor_clients.commands.stops.goal import print_watch
from supervisor_clients.settings.options import connect, result_options
from supervisor_proto.runtime import limits
from supervisor_proto.v1.stops_pb2 import UpdateWatchRequest


@click.command("retry", epilog="Example: agent-supervisor retry 24")
@click.argument("budget", type=click.IntRange(1, limits.NUDGES_MAX), metavar="N")
@watched_session.session_option
@result_options
def command(budget: int, session: str, as_json: bool) -> None:
    """Set how often a session may be sent back for one request.

    N is from 1 to 100. The default is 3, or 16 with a goal.
    """
    client = connect()
    target = watched_session.resolved(client, session)
    request = UpdateWatchRequest(session=target.session, runtime=target.runtime, budget=budget)
    print_watch(client.stops.UpdateWatch(request).watch, as_json)
