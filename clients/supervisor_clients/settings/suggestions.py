"""Values to offer on Tab, in a shell or the REPL. A parameter's name says what it takes."""

from collections.abc import Iterator
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from supervisor_clients.display.narration import describe_call
from supervisor_clients.display.output import short
from supervisor_clients.settings.config_file import load_config
from supervisor_clients.settings.engine_flags import SETTINGS
from supervisor_clients.settings.known_agents import agent_names
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.jobs_pb2 import ListJobsRequest


def suggest(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    if parameter.metavar == "PATH":
        return [CompletionItem(typed, type="file")]
    names_a_session = parameter.name == "name" and context.parent and context.parent.command.name == "session"
    # A Tab is no place for an error. The command will report it.
    with suppress(SupervisorError):
        found = _values("session" if names_a_session else str(parameter.name), context.meta.get("state"))
        return [
            CompletionItem(value, help=one_line(about, 60))
            for value, about in found
            if value.startswith(typed) and value.isprintable()
        ]
    return []


def _values(name: str, state: str | None) -> Iterator[tuple[str, str]]:
    if name == "agent":
        yield from ((agent, "") for agent in agent_names())
    elif name == "profile":
        yield from ((profile, "") for profile in load_config(SETTINGS).profiles)
    elif StatePaths.locate(state).database.exists():
        with Client(state) as client:
            yield from _records(name, client)


def _records(name: str, client: Client) -> Iterator[tuple[str, str]]:
    match name:
        case "session":
            yield from ((each.name, each.title) for each in client.list_sessions())
        case "job" | "after" | "discard":
            yield from ((job.name, job.reason) for page in client.jobs.ListJobs(ListJobsRequest()) for job in page.jobs)
        case "task":
            yield from ((task, "") for task in dict.fromkeys(lane.task for lane in client.board().lanes))
        case "approval_id":
            yield from ((short(each.approval_id), each.summary) for each in client.list_approvals())
        case "effect_id":
            yield from ((short(each.effect_id), describe_call(each)) for each in client.list_effects(pending=True))
        case "delegation_id":
            yield from ((short(each.delegation_id), each.goal) for each in client.list_delegations())
