"""agent-supervisor inbox notify"""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from supervisor_clients.display.output import print_json, say
from supervisor_clients.messages import sending, urls
from supervisor_clients.settings.options import TEXT, connect, read_prompt, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, ServiceLost
from supervisor_proto.runtime.settings.web_address import WebAddress, public_origin
from supervisor_proto.runtime.words import listed
from supervisor_proto.v1 import inbox_pb2 as api


@click.command("notify", epilog="Example: agent-supervisor inbox notify --url ntfys://ntfy.example/TOPIC --test")
@click.argument("shell_command", type=TEXT, required=False, metavar="[COMMAND|off]")
@click.option("--queue-end", is_flag=True, help="Give COMMAND an item when the queue ends, too.")
@click.option("--url", type=TEXT, multiple=True, metavar="URL|-|off", help="Send messages here. Repeatable.")
@click.option("--public-url", type=TEXT, metavar="URL", help="Link to the review page here, as `review` does.")
@click.option("--details/--no-details", default=None, help="Also send why, which may quote a prompt or code.")
@click.option("--test", is_flag=True, help="Send a message now.")
@result_options
def command(
    shell_command: str | None,
    queue_end: bool,
    url: tuple[str, ...],
    public_url: str | None,
    details: bool | None,
    test: bool,
    as_json: bool,
) -> None:
    """Set, or show, how you are told when something needs you, and when the queue ends.

    A URL is one of Apprise's, for ntfy, Slack, mail and many more. With - it is read from standard input. A COMMAND
    gets each item as JSON on its standard input. `off` turns off both.
    """
    is_off = (shell_command or "").lower() == "off"
    if shell_command and re.match(r"[\w+.-]+://", shell_command):
        raise click.UsageError("That is a URL and not a command. Put --url before it.")
    given = [line for each in url for line in (read_prompt().split() if each == "-" else [each.strip()])]
    if url and not given:
        raise InvalidArgument("Standard input holds no URL.")
    client = connect()
    before = client.inbox.ListInbox(api.ListInboxRequest())
    if queue_end and not (shell_command or before.notify_command):
        raise click.UsageError("--queue-end is for a COMMAND. A --url hears of the queue's end anyway.")

    if [each.lower() for each in given] == ["off"] or (is_off and not given):
        _stop_messages(client, before.messaging)
    elif given or public_url is not None or details is not None:
        _set_messages(client, before.messaging, given, public_url, details)
    if shell_command is not None or queue_end:
        wanted = before.notify_command if shell_command is None else shell_command
        client.inbox.SetNotifyCommand(
            api.SetNotifyCommandRequest(command="" if is_off else wanted, queue_end=queue_end)
        )
    if test:
        _test(client)
    _show(client.inbox.ListInbox(api.ListInboxRequest()), as_json)


def _set_messages(
    client: Client, current: api.Messaging, given: Sequence[str], public_url: str | None, details: bool | None
) -> None:
    if not (given or current.urls_file):
        raise click.UsageError("--public-url and --details are for messages. Give --url too.")
    wanted = api.Messaging(urls_file=current.urls_file, services=current.services, link=current.link)
    wanted.with_details = current.with_details if details is None else details
    if public_url is not None or not wanted.link:
        wanted.link = f"{public_origin(public_url) if public_url else WebAddress.locate().url}/review"
    if given:
        wanted.services[:] = [sending.service_of(each) for each in given]
        wanted.urls_file = str(urls.file_for(client.paths))
        urls.save(Path(wanted.urls_file), given)
    client.inbox.SetMessaging(api.SetMessagingRequest(messaging=wanted))


def _stop_messages(client: Client, current: api.Messaging) -> None:
    if current.urls_file:
        client.inbox.SetMessaging(api.SetMessagingRequest())
        Path(current.urls_file).unlink(missing_ok=True)


def _test(client: Client) -> None:
    """The kernel sends it, as it will at night, with its own few variables and not this shell's."""
    failure = client.inbox.TestNotifying(api.TestNotifyingRequest()).failure
    if failure:
        raise ServiceLost(failure)
    say("Sent a test.", err=True)


def _show(inbox: api.ListInboxResponse, as_json: bool) -> None:
    messaging = inbox.messaging
    if as_json:
        shown = {"command": inbox.notify_command or None, "queue_end": inbox.command_hears_queue_end}
        messages = {"services": list(messaging.services), "link": messaging.link or None}
        return print_json(
            {**shown, **messages, "details": messaging.with_details, "failure": messaging.failure or None}
        )
    if inbox.notify_command:
        what = "Each item, and the queue's end, goes" if inbox.command_hears_queue_end else "Each item goes"
        say(f"{what} to: {inbox.notify_command}")
    if messaging.urls_file:
        held = "may quote a prompt or code" if messaging.with_details else "hold no prompt or code"
        say(f"Messages go to {listed(messaging.services)}. They {held}, and link to {messaging.link}")
    if messaging.failure:
        say(f"The last one was not delivered. {messaging.failure}", fg="yellow")
    if not (inbox.notify_command or messaging.urls_file):
        say("No notify command is set, and no --url.")
    return None
