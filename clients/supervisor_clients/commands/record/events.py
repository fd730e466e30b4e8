"""agent-supervisor events"""

import re

import click

from supervisor_clients.display.output import clock_time, colour_of, print_json, say, short
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.records.board_json import event_json
from supervisor_proto.v1.events_pb2 import Event

_DEFAULT_COUNT = 50


@click.command("events", epilog="Example: agent-supervisor events --cursor 120 --follow --json")
@click.option("--task", type=TEXT, default="", help="Only this task's, or this session's.")
@click.option(
    "-n", "count", type=click.IntRange(1, 2**31), metavar="N", help="The newest N. Default: 50, or all after --cursor."
)
@click.option("--cursor", type=click.IntRange(0, 2**62), metavar="SEQ", help="Only those after this one.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing as they happen. With --json, one event to a line.")
@result_options
def command(task: str, count: int | None, cursor: int | None, follow: bool, as_json: bool) -> None:
    """Print the log of state changes."""
    last = count or (_DEFAULT_COUNT if cursor is None else 0)
    events = connect().read_events(task=task, after_seq=cursor or 0, last=last, follow=follow)
    if as_json and not follow:
        print_json([event_json(event) for event in events])
        return
    for event in events:
        if as_json:
            print_json(event_json(event), one_line=True)
        else:
            _print(event)


def _print(event: Event) -> None:
    # A process's id is p:PID:START.
    process = re.match(r"p:\d+(?=:)", event.subject)
    subject = "" if event.subject == event.lane else process[0] if process else short(event.subject)
    place = event.lane if event.lane.startswith(f"{event.task}.") else "/".join(dict.fromkeys([event.task, event.lane]))
    say(f"{event.seq:>5}  {clock_time(event.at_ms)}  ", nl=False, dim=True)
    say(
        f"{place or '-':<20}  {event.kind:<10}  {subject:<8}  {event.from_status and f'{event.from_status} -> '}",
        nl=False,
    )
    say(event.to_status, nl=False, fg=colour_of(event.to_status))
    say(event.detail and f"  {event.detail}", dim=True)
