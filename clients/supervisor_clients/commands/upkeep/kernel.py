"""agent-supervisor kernel"""

import click

from supervisor_clients.display.output import clock_time, print_fields, print_json, say
from supervisor_clients.settings.options import connect, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.words import format_duration
from supervisor_proto.v1.kernel_pb2 import GetStatusResponse

_STOPPED = {"running": False, "pid": None, "address": None, "version": None, "boot_id": None, "services": ()}


@click.group("kernel", epilog="Example: agent-supervisor kernel status --json")
def command() -> None:
    """Start, inspect and stop the kernel. It also starts and leaves by itself."""


@command.command()
@result_options
def start(as_json: bool) -> None:
    """Start the kernel, unless it is running."""
    client = connect()
    client.start_kernel()
    _print_status(client, as_json)


@command.command()
@result_options
def status(as_json: bool) -> None:
    """Say whether the kernel is running, and with which settings. Never starts it."""
    _print_status(connect(), as_json)


@command.command()
@result_options
def stop(as_json: bool) -> None:
    """Interrupt any running turns, and stop the kernel."""
    stopped = connect().stop_kernel()
    interrupted = stopped.interrupted_attempts if stopped else 0
    if as_json:
        print_json({"running": False, "stopped": bool(stopped), "interrupted_attempts": interrupted})
    elif stopped:
        say(f"Stopped the kernel (pid {stopped.pid}).{f' Turns interrupted: {interrupted}.' if interrupted else ''}")
    else:
        say("No kernel was running.")


def _print_status(client: Client, as_json: bool) -> None:
    kernel = client.kernel_status()
    files = {"state": str(client.paths.database), "log": str(client.paths.log)}
    if as_json:
        print_json(({"running": True, **to_json(kernel)} if kernel else _STOPPED) | files)
    elif not kernel:
        print_fields([("kernel", "not running"), *files.items()])
    else:
        print_fields(
            [
                ("kernel", "running"),
                ("pid", str(kernel.pid)),
                ("version", kernel.version),
                ("since", clock_time(kernel.started_ms)),
                ("busy with", ", ".join(f"{reason} ({count})" for reason, count in sorted(kernel.busy.items()))),
                ("services", ", ".join(f"{service.name} (pid {service.pid})" for service in kernel.services)),
                ("idle exit", f"after {format_duration(kernel.idle_exit_ms)}" if kernel.idle_exit_ms else "never"),
                ("ended lanes", _describe_retention(kernel)),
                ("old records", f"kept for {format_duration(kernel.keep_ms)}" if kernel.keep_ms else "kept for ever"),
                ("tracing", "on" if kernel.tracing else "off"),
                ("address", kernel.address),
                *files.items(),
            ]
        )


def _describe_retention(kernel: GetStatusResponse) -> str:
    shown_ms = min(kernel.done_expire_ms or kernel.cold_after_ms, kernel.cold_after_ms)
    return f"on the board for {format_duration(shown_ms)}, archived after {format_duration(kernel.cold_after_ms)}"
