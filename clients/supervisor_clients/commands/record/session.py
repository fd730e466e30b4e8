"""agent-supervisor session"""

import click

from supervisor_clients.display.narration import Narrator, describe_agent, describe_git, describe_usage, gist
from supervisor_clients.display.output import clock_time, colour_of, print_fields, print_json, print_table, say, short
from supervisor_clients.display.shapes import Json, approval_json, attempt_json, session_json
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import ROLE_TOOL, Authority, Message, Role, Tier
from supervisor_proto.v1.records_pb2 import Attempt, AttemptStatus
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from supervisor_proto.v1.sessions_pb2 import DeleteSessionRequest, InterruptTurnRequest

_name = click.argument("name", type=TEXT)


@click.group("session", epilog="Example: agent-supervisor session log demo --follow")
def command() -> None:
    """List, read, export and delete conversations."""


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Include unnamed chats and children.")
@result_options
def list_sessions(everything: bool, as_json: bool) -> None:
    """List sessions, latest first."""
    sessions = connect().list_sessions(all=everything)
    if as_json:
        return print_json([session_json(session) for session in sessions])
    rows = [
        (
            each.name,
            each.agent.name,
            word(Tier, each.tier),
            word(AttemptStatus, each.last_status),
            clock_time(each.updated_ms),
            each.title,
        )
        for each in sessions
    ]
    hint = "No sessions yet." if everything else "No named sessions. --all shows unnamed chats too."
    return print_table(["session", "agent", "tier", "last turn", "updated", "first prompt"], rows, if_empty=hint)


@command.command()
@_name
@result_options
def show(name: str, as_json: bool) -> None:
    """Show a session's manifest, committed conversation and attempts."""
    client = connect()
    if as_json:
        return print_json(_whole(client, name))
    session = client.get_session(name)
    manifest, engine = session.manifest, session.manifest.engine
    print_fields(
        [
            ("session", session.name),
            ("child of", session.parent),
            ("root", manifest.root),
            ("engine", " ".join(filter(None, [engine.kind, engine.base_url, engine.address, session.worker.command]))),
            ("model", " ".join(filter(None, [engine.model, engine.reasoning and f"(reasoning {engine.reasoning})"]))),
            ("authority", word(Authority, manifest.authority)),
            ("sandbox", _in_words(session.sandbox)),
            ("tools", ", ".join(tool.name for tool in manifest.tools)),
            ("usage", describe_usage(session.usage)),
        ]
    )
    say("\nConversation", bold=True)
    for message in client.list_messages(name):
        _print_message(message)
    say("\nAttempts", bold=True)
    for attempt in client.list_attempts(name):
        _print_attempt(attempt)
    return None


@command.command()
@_name
@click.option("--follow", "-f", is_flag=True, help="Keep printing as it happens. With --json, one entry to a line.")
@result_options
def log(name: str, follow: bool, as_json: bool) -> None:
    """Print all that was said and done, in lost turns too."""
    entries, narrator = connect().read_log(name, follow=follow), Narrator(live=False)
    if as_json and not follow:
        return print_json([to_json(entry) for entry in entries])
    for entry in entries:
        if as_json:
            print_json(to_json(entry), one_line=True)
        else:
            narrator.tell(entry)
    return narrator.end_line()


@command.command()
@_name
@result_options
def export(name: str, as_json: bool) -> None:
    """Print a session's whole record, its children's included, as JSON."""
    print_json(_export(connect(), name))


@command.command()
@_name
@result_options
def interrupt(name: str, as_json: bool) -> None:
    """Stop a session's running turn, whichever client started it."""
    attempt = connect().sessions.InterruptTurn(InterruptTurnRequest(session=name)).attempt
    if as_json:
        print_json(attempt_json(attempt))
    else:
        say(f"Attempt {short(attempt.attempt_id)} is {word(AttemptStatus, attempt.status)}.")


@command.command()
@_name
@click.option("--force", is_flag=True, help="Even if a write or command in it has an unknown outcome.")
@result_options
def delete(name: str, force: bool, as_json: bool) -> None:
    """Delete a session and its children for good."""
    connect().sessions.DeleteSession(DeleteSessionRequest(name=name, force=force))
    if as_json:
        print_json({"name": name, "deleted": True})
    else:
        say(f"Deleted session {name}.")


def _whole(client: Client, name: str) -> Json:
    return session_json(client.get_session(name)) | {
        "messages": [to_json(message) for message in client.list_messages(name)],
        "attempts": [attempt_json(attempt) for attempt in client.list_attempts(name)],
    }


def _export(client: Client, name: str) -> Json:
    entries, delegations = list(client.read_log(name)), client.list_delegations(session=name)
    # An effect's last entry has its result, which a listing leaves out.
    results = {entry.effect.effect_id: entry.effect.result for entry in entries}
    return _whole(client, name) | {
        "effects": [
            to_json(each) | {"result": results.get(each.effect_id, "")} for each in client.list_effects(session=name)
        ],
        "approvals": [approval_json(approval) for approval in client.list_approvals(session=name, all=True)],
        "delegations": [to_json(each) | {"child": _export(client, each.child_session)} for each in delegations],
        "log": [to_json(entry) for entry in entries],
    }


def _in_words(sandbox: Sandbox) -> str:
    allowed = {"writes": sandbox.write, "reads": sandbox.read, "reaches": sandbox.hosts}
    more = [f"also {verb} {', '.join(values)}" for verb, values in allowed.items() if values]
    return "; ".join(["on", *more]) if sandbox.enabled else ""


def _print_message(message: Message) -> None:
    calls = [f"[calls {one_line(call.tool)} {gist(call.arguments)}]" for call in message.tool_calls]
    text = one_line(message.text) if message.role == ROLE_TOOL else "\n".join(filter(None, [message.text, *calls]))
    say(f"  {word(Role, message.role):<11}", nl=False, dim=True)
    say(text.rstrip().replace("\n", "\n" + " " * 13), dim=message.role == ROLE_TOOL)


def _print_attempt(attempt: Attempt) -> None:
    status = word(AttemptStatus, attempt.status)
    say(f"  {short(attempt.attempt_id)}  {clock_time(attempt.started_ms)}  ", nl=False, dim=True)
    say(status, nl=False, fg=colour_of(status))
    say(f"  {describe_agent(attempt)} ({word(Tier, attempt.tier)})  {one_line(attempt.title, 50)}")
    for line in filter(None, [attempt.error, *describe_git(attempt.git)]):
        say(" " * 12 + one_line(line, 400))
