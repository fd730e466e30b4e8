"""switchboard view"""

import click

from supervisor_clients.pages.links import hand_out_link, no_open_option
from supervisor_clients.pages.web_server import host_option, port_option, start_server
from supervisor_clients.settings.options import chosen_state, result_options
from supervisor_proto.runtime.settings.web_address import WebAddress
from supervisor_proto.runtime.settings.web_token import issue_ticket
from supervisor_proto.runtime.system.paths import StatePaths


@click.command("view", epilog="Example: switchboard view")
@host_option
@port_option
@no_open_option
@result_options
def command(host: str | None, port: int | None, no_open: bool, as_json: bool) -> None:
    """Open the dashboard in your browser, starting its server if need be."""
    address, paths = WebAddress.locate(host, port), StatePaths.locate(chosen_state())
    start_server(address)

    def new_link() -> str:
        return f"{address.url}/#ticket={issue_ticket(paths)}"

    hand_out_link("dashboard", to_open="" if no_open else new_link(), to_print=new_link(), as_json=as_json)
