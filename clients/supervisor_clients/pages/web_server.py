"""Starting the web server, which is another package's process."""

import os
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from supervisor_clients.display.output import say
from supervisor_clients.settings.options import chosen_state
from supervisor_clients.settings.server_variables import server_variables
from supervisor_proto.runtime.errors import InvalidArgument, SupervisorError
from supervisor_proto.runtime.rpc import daemon
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.platforms import system

if TYPE_CHECKING:
    from supervisor_proto.runtime.settings.web_address import WebAddress

_MODULE = "supervisor_gateway.web"

host_option = click.option("--host", metavar="H", help="Default: $AGENT_SWITCHBOARD_HOST, else 127.0.0.1.")
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="Default: $AGENT_SWITCHBOARD_PORT, else 17920."
)
ensure_option = click.option("--ensure", is_flag=True, help="Start the web server in the background, unless it is up.")


def become_server(address: "WebAddress", as_json: bool) -> NoReturn:
    state = StatePaths.locate(chosen_state()).database
    argv = [sys.executable, "-P", "-m", _MODULE, str(state), "--foreground", *(["--json"] if as_json else [])]
    os.execve(argv[0], argv, os.environ | address.variables)


def is_server(pid: int) -> bool:
    return _MODULE.encode() in system.command_line(pid).split(b"\0")[:4]


def start_server(address: "WebAddress") -> bool:
    """Return once it is serving: True if it was not before."""
    if not address.port:
        raise InvalidArgument("A server in the background could not be found on port 0. Name a port.")
    paths = StatePaths.locate(chosen_state())
    if address.is_serving(paths):
        return False
    paths.create_folder()
    daemon.launch(paths, "web server", _MODULE, server_variables() | address.variables)
    return True


def ensure_server(address: "WebAddress") -> bool | None:
    """As `start_server`, unless the environment says otherwise. None if it may not even look."""
    if _is_set("ENSURE_DISABLE"):
        return None
    if not _is_set("ENSURE_NO_KICKSTART"):
        return start_server(address)
    if not address.is_serving(StatePaths.locate(chosen_state())):
        raise SupervisorError(f"Nothing serves {address.url}, and AGENT_SWITCHBOARD_ENSURE_NO_KICKSTART is set.")
    return False


def try_to_ensure_server(asked: bool) -> None:
    """For a command that works without one."""
    if asked or _is_set("ENSURE"):
        from supervisor_proto.runtime.settings.web_address import WebAddress

        try:
            ensure_server(WebAddress.locate())
        except SupervisorError as error:
            say(f"warning: {error}", err=True, fg="yellow")


def _is_set(switch: str) -> bool:
    return os.environ.get(f"AGENT_SWITCHBOARD_{switch}") == "1"
