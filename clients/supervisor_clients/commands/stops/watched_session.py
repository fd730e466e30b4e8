"""Which session `goal`, `retry` and `judge` are about."""

import os
from typing import NamedTuple

import click

from supervisor_clients.plugins.catalog import PLUGINS
from supervisor_clients.settings.options import TEXT
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.settings.judge_settings import judge_settings
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.v1.stops_pb2 import FindWatchesRequest, UpdateWatchRequest

SESSION_VARIABLES = {runtime: plugin.session_variable for runtime, plugin in PLUGINS.items()}
_MOST_LISTED = 6

session_option = click.option(
    "--session", type=TEXT, default="", metavar="ID", help="A runtime's session id, or a session of ours."
)


class Target(NamedTuple):
    session: str
    runtime: str = ""


def named(session: str) -> Target | None:
    """By the flag, or else by the runtime that is running this command."""
    inside = [Target(storable(os.environ.get(name, "")), runtime) for runtime, name in SESSION_VARIABLES.items()]
    found = next((each for each in inside if each.session and session in ("", each.session)), None)
    return found or (Target(session) if session else None)


def resolved(client: Client, session: str) -> Target:
    if target := named(session):
        return target
    watches = client.stops.FindWatches(FindWatchesRequest(directory=storable(os.path.realpath(".")))).watches
    if len(watches) == 1:
        return Target(watches[0].session)
    if not watches:
        raise NotFound("No agent has stopped in this folder today. Name the session with --session ID.")
    listed = ", ".join(f"{one_line(each.session)} ({each.runtime or 'ours'})" for each in watches[:_MOST_LISTED])
    raise InvalidArgument(f"More than one session has been at work here. Choose one with --session:\n{listed}")


def update_request(client: Client, target: Target) -> UpdateWatchRequest:
    """With the settings that the session's stops would be judged by. For one of ours the kernel works them out."""
    request = UpdateWatchRequest(session=target.session, environment=own_environment())
    try:
        client.get_session(target.session)
    except NotFound:
        request.MergeFrom(UpdateWatchRequest(runtime=target.runtime, settings=judge_settings(".")))
    return request
