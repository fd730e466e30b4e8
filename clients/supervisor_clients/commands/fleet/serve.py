"""switchboard serve"""

import click

from supervisor_clients.display.output import print_json, say
from supervisor_clients.pages.web_server import (
    become_server,
    ensure_option,
    ensure_server,
    host_option,
    port_option,
)
from supervisor_clients.settings.options import result_options
from supervisor_proto.runtime.settings.web_address import WebAddress


@click.command("serve", epilog="Example: switchboard serve --ensure")
@host_option
@port_option
@ensure_option
@result_options
def command(host: str | None, port: int | None, ensure: bool, as_json: bool) -> None:
    """Serve the dashboard and the HTTP API.

    It only watches, until `agent-supervisor review` lets it act on jobs. It leaves after five minutes with no viewer,
    agent or live lane.
    """
    address = WebAddress.locate(host, port)
    if not ensure:
        become_server(address, as_json)
    started = ensure_server(address)
    if as_json:
        print_json({"url": address.url, "started": bool(started)})
    elif started is None:
        say("AGENT_SWITCHBOARD_ENSURE_DISABLE is set, so nothing was started.")
    else:
        say(f"{'Serving' if started else 'Already serving'} {address.url}")
