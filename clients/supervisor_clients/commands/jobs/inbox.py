"""agent-supervisor inbox"""

import click

from supervisor_clients.commands.jobs import notify
from supervisor_clients.commands.jobs.progress import get_job
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, colour_of, complain, print_json, print_summary, say, short
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import AmbiguousId, NotFound
from supervisor_proto.runtime.records.job_status import title
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import spoken
from supervisor_proto.v1.inbox_pb2 import AcknowledgeItemRequest, InboxItem, ListInboxRequest


@click.group("inbox", invoke_without_command=True, epilog="Example: agent-supervisor inbox")
@result_options
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List all that needs you, each with its next command."""
    if context.invoked_subcommand:
        return
    client = connect()
    items = read_inbox(client)
    if as_json:
        print_json([{"id": item.item_id, **to_json(item)} for item in items])
        return
    if not items:
        say("Nothing needs you.", err=True, dim=True)
    for item in items:
        say(f"{short(item.item_id)}  {clock_time(item.since_ms)}  ", nl=False, dim=True)
        say(f"{_title_with_task(client, item)}: ", nl=False, bold=True)
        say(spoken(item.status), fg=colour_of(item.status))
        if item.asked:
            say(f"  {item.detail.partition(':')[0]}:")
            print_summary(item.asked)
        else:
            say(f"  {item.detail}")
        for line in filter(None, [item.next, item.other_next]):
            say(f"  $ {line}", fg="cyan")


@command.command()
@click.argument("item_id", type=TEXT, metavar="ID...", nargs=-1, required=True)
@result_options
def ack(item_id: tuple[str, ...], as_json: bool) -> int:
    """Take items out of the inbox. Nothing is answered, resolved or resumed."""
    inbox, acknowledged, exit_code = connect().inbox, [], exit_codes.SUCCESS
    for wanted in dict.fromkeys(item_id):
        try:
            item = _pasteable(inbox.AcknowledgeItem(AcknowledgeItemRequest(item_id=wanted)).item)
        except (NotFound, AmbiguousId) as error:
            if len(item_id) == 1:
                raise
            complain(on_state_file(str(error)))
            exit_code = exit_codes.REFUSED
            continue
        acknowledged.append({"id": item.item_id, **to_json(item)})
        if not as_json:
            say(f"Acknowledged: {item.title or wanted}.")
    if as_json:
        print_json(acknowledged[0] if len(item_id) == 1 else acknowledged)
    return exit_code


command.add_command(notify.command)


def read_inbox(client: Client) -> list[InboxItem]:
    return [_pasteable(item) for item in client.inbox.ListInbox(ListInboxRequest()).items]


def _title_with_task(client: Client, item: InboxItem) -> str:
    """An item's own title goes into notifications, so it never holds a prompt."""
    if len(item.jobs) != 1:
        return item.title
    job = get_job(client, item.jobs[0])
    return item.title.replace(job.name, title(job), 1)


def _pasteable(item: InboxItem) -> InboxItem:
    item.next, item.other_next = on_state_file(item.next), on_state_file(item.other_next)
    return item
