"""switchboard view"""

import os
import subprocess
import sys
from contextlib import suppress

import click

from supervisor_clients.commands.fleet.web_server import host_option, port_option, start_server
from supervisor_clients.display.output import print_json, say
from supervisor_clients.settings.options import chosen_state, result_options
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.settings.web_address import WebAddress
from supervisor_proto.runtime.settings.web_token import issue_ticket
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.words import format_duration

_OPEN = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
_BROWSER_START_S = 2


@click.command("view", epilog="Example: switchboard view")
@host_option
@port_option
@click.option("--no-open", is_flag=True, help="Only print the link.")
@result_options
def command(host: str | None, port: int | None, no_open: bool, as_json: bool) -> None:
    """Open the dashboard in your browser, starting its server if need be."""
    address, paths = WebAddress.locate(host, port), StatePaths.locate(chosen_state())
    start_server(address)

    def new_link() -> str:
        return f"{address.url}/#ticket={issue_ticket(paths)}"

    opened, link = not no_open and _open(new_link()), new_link()
    if as_json:
        print_json({"url": link, "opened": opened})
        return
    lead = "Opened the dashboard. For another browser, use" if opened else "Open"
    say(f"{lead} this link. It works once, within {format_duration(limits.VIEW_TICKET_MS)}.", err=True)
    say(link)


def _open(link: str) -> bool:
    """From a process of its own: `webbrowser` may wait for the browser to exit, and lends it our terminal."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False  # It would find a text browser.
    quiet = subprocess.DEVNULL
    argv = [sys.executable, "-I", "-c", _OPEN, link]
    opener = subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    with suppress(subprocess.TimeoutExpired):
        return opener.wait(_BROWSER_START_S) == 0
    return True
