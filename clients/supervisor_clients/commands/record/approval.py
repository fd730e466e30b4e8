"""agent-supervisor approval"""

import click

from supervisor_clients.display.narration import describe_always
from supervisor_clients.display.output import clock_time, colour_of, print_json, print_summary, say, short
from supervisor_clients.display.shapes import approval_json
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.records_pb2 import ApprovalStatus

_approval_id = click.argument("approval_id", metavar="ID", type=TEXT)


@click.group("approval", epilog="Example: agent-supervisor approval allow 9c1e")
def command() -> None:
    """Answer what agents are waiting to be allowed."""


@command.command("list")
@click.option("--session", type=TEXT, default="", metavar="NAME", help="Only this session's.")
@click.option("--all", "everything", is_flag=True, help="Include those already answered.")
@result_options
def list_approvals(session: str, everything: bool, as_json: bool) -> None:
    """List waiting approvals, each with all that it would allow."""
    approvals = connect().list_approvals(session=session, all=everything)
    if as_json:
        print_json([approval_json(approval) for approval in approvals])
        return
    if not approvals:
        say("No approval is waiting.", err=True, dim=True)
    for approval in approvals:
        status = word(ApprovalStatus, approval.status)
        more = (
            f" until {clock_time(approval.expires_ms)}"
            if status == "pending"
            else approval.answered_by and f" by {approval.answered_by}"
        )
        more += ", always for this session" if approval.always else ""
        say(f"{short(approval.approval_id)}  {approval.tool}  session {approval.session}  ", nl=False, bold=True)
        say(status + more, fg=colour_of(status))
        print_summary(approval.summary)


@command.command()
@_approval_id
@click.option("--always", is_flag=True, help="In this session, also allow the same command, or this tool on any file.")
@result_options
def allow(approval_id: str, always: bool, as_json: bool) -> None:
    """Allow this one action."""
    _answer(approval_id, True, as_json, always=always)


@command.command()
@_approval_id
@result_options
def deny(approval_id: str, as_json: bool) -> None:
    """Deny it. The agent is told, and its turn goes on."""
    _answer(approval_id, False, as_json)


def _answer(approval_id: str, allowed: bool, as_json: bool, *, always: bool = False) -> None:
    approval = connect().answer_approval(approval_id, allow=allowed, always=always)
    if as_json:
        print_json(approval_json(approval))
    elif always:
        say(f"Allowed always in session {approval.session}: {describe_always(approval)}.")
    else:
        say(f"{'Allowed once' if allowed else 'Denied'}: {approval.tool} in session {approval.session}.")
