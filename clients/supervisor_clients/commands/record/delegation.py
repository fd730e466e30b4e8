"""agent-supervisor delegation"""

import click

from supervisor_clients.display.output import clock_time, print_fields, print_json, print_table, short
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.delegation_pb2 import CancelDelegationRequest, GetDelegationRequest
from supervisor_proto.v1.records_pb2 import Delegation, DelegationStatus

_delegation_id = click.argument("delegation_id", metavar="ID", type=TEXT)


@click.group("delegation", epilog="Example: agent-supervisor delegation cancel 71b0")
def command() -> None:
    """Watch and cancel the children that agents delegate to."""


@command.command("list")
@click.option("--session", type=TEXT, default="", metavar="NAME", help="Only this parent's.")
@result_options
def list_delegations(session: str, as_json: bool) -> None:
    """List delegated tasks, oldest first."""
    delegations = connect().list_delegations(session=session)
    if as_json:
        return print_json([to_json(each) for each in delegations])
    rows = [
        (
            short(each.delegation_id),
            each.parent_session,
            word(DelegationStatus, each.status),
            _delivery(each),
            one_line(each.goal),
        )
        for each in delegations
    ]
    return print_table(["id", "parent", "status", "delivered", "goal"], rows, if_empty="Nothing has been delegated.")


@command.command()
@_delegation_id
@result_options
def status(delegation_id: str, as_json: bool) -> None:
    """Show a task and its result."""
    _print(connect().delegations.GetDelegation(GetDelegationRequest(delegation_id=delegation_id)).delegation, as_json)


@command.command()
@_delegation_id
@result_options
def cancel(delegation_id: str, as_json: bool) -> None:
    """Stop a child. Whatever it answers afterwards is discarded."""
    request = CancelDelegationRequest(delegation_id=delegation_id)
    _print(connect().delegations.CancelDelegation(request).delegation, as_json)


def _delivery(delegation: Delegation) -> str:
    return "yes" if delegation.delivered_to else "next turn" if delegation.ended_ms else "no"


def _print(delegation: Delegation, as_json: bool) -> None:
    if as_json:
        return print_json(to_json(delegation))
    return print_fields(
        [
            ("delegation", delegation.delegation_id),
            ("status", word(DelegationStatus, delegation.status)),
            ("parent", delegation.parent_session),
            ("child", delegation.child_session),
            ("started", clock_time(delegation.created_ms)),
            ("ended", clock_time(delegation.ended_ms)),
            ("delivered", _delivery(delegation)),
            ("goal", delegation.goal),
            ("summary", delegation.summary),
        ]
    )
