"""Opening a page in the browser, and printing a link to it."""

import os
import subprocess
import sys
from contextlib import suppress

import click

from supervisor_clients.display.output import print_json, say
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.words import format_duration

_OPEN = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
_BROWSER_START_S = 2

no_open_option = click.option("--no-open", is_flag=True, help="Only print the link.")


def hand_out_link(page: str, *, to_open: str, to_print: str, as_json: bool) -> None:
    """Two links, since each works once."""
    opened = bool(to_open) and _open(to_open)
    if as_json:
        print_json({"url": to_print, "opened": opened})
        return
    lead = f"Opened the {page}. For another browser, use" if opened else "Open"
    say(f"{lead} this link. It works once, within {format_duration(limits.VIEW_TICKET_MS)}.", err=True)
    say(to_print)


def _open(link: str) -> bool:
    """From a process of its own: `webbrowser` may wait for the browser to exit, and lends it our terminal."""
    if system.NEEDS_DISPLAY_VARIABLE and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False  # It would find a text browser.
    quiet = subprocess.DEVNULL
    argv = [sys.executable, "-I", "-c", _OPEN, link]
    opener = subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    with suppress(subprocess.TimeoutExpired):
        return opener.wait(_BROWSER_START_S) == 0
    return True
