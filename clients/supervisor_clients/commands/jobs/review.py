"""agent-supervisor review"""

from contextlib import closing
from typing import cast
from urllib.parse import urlencode

import click
import grpc

from supervisor_clients.commands.jobs.progress import get_job
from supervisor_clients.pages.links import hand_out_link, no_open_option
from supervisor_clients.pages.web_server import host_option, port_option, start_server
from supervisor_clients.settings.options import TEXT, chosen_state, connect, result_options
from supervisor_proto.runtime.errors import Busy, Unavailable
from supervisor_proto.runtime.rpc.connection import Connection
from supervisor_proto.runtime.settings.web_address import WebAddress, public_origin
from supervisor_proto.runtime.settings.web_token import Power, issue_ticket, own_token
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.web_pb2 import EnableActsRequest
from supervisor_proto.v1.web_pb2_grpc import WebServiceStub


@click.command("review", epilog="Example: agent-supervisor review")
@click.argument("job", type=TEXT, required=False)
@host_option
@port_option
@click.option("--public-url", type=TEXT, metavar="URL", help="Where your tunnel shows the server, for a phone.")
@no_open_option
@result_options
def command(
    job: str | None, host: str | None, port: int | None, public_url: str | None, no_open: bool, as_json: bool
) -> None:
    """Read, answer and land jobs in your browser.

    The page acts with this shell's keys and PATH, which its server keeps in memory only. With JOB it opens at that job.
    """
    address, paths = WebAddress.locate(host, port), StatePaths.locate(chosen_state())
    origin = public_origin(public_url) if public_url is not None else ""
    at_job = {"job": get_job(connect(), job).job_id} if job else {}
    start_server(address)
    _hand_over(paths, address, EnableActsRequest(environment=own_environment(), public_url=origin))
    own_token(paths, Power.ACT)

    def new_link(start: str) -> str:
        return f"{start}/review#{urlencode(at_job | {'ticket': issue_ticket(paths, Power.ACT)})}"

    to_open = "" if no_open else new_link(address.url)
    hand_out_link("review page", to_open=to_open, to_print=new_link(origin or address.url), as_json=as_json)


def _hand_over(paths: StatePaths, address: WebAddress, request: EnableActsRequest) -> None:
    with closing(Connection(paths, address.socket_name, None)) as connection:
        try:
            WebServiceStub(cast(grpc.Channel, connection)).EnableActs(request)
        except Unavailable:
            raise Busy(
                f"The server at {address.url} is stopping, or is from an older version.\n"
                f"Try again once it has gone ({address.url}/v1/health gives its pid), or choose another --port."
            ) from None
