"""agent-supervisor hook"""

import json
import os
import sys
from typing import Any

import click

from supervisor_clients.display.output import say
from supervisor_clients.plugins import project_files
from supervisor_clients.plugins.catalog import PLUGINS
from supervisor_clients.settings.options import TEXT, connect, state_option
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.judge_settings import JUDGING, judge_settings
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG, own_environment
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.judge_pb2 import HookInput
from supervisor_proto.v1.stops_pb2 import ReportStopRequest


class _NeverFailing(click.Command):
    """To the runtimes, exit code 2 means "block", so not even wrong usage may give it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            say(f"agent-supervisor hook: {error.format_message()}", err=True)
            ctx.exit(0)


@click.command("hook", cls=_NeverFailing, epilog="Example: agent-supervisor hook claude-code < stop.json")
@click.argument("runtime", type=TEXT)
@state_option
def command(runtime: str) -> None:
    """What the plugins call, with the runtime's JSON on standard input.

    RUNTIME is an agent's name as `install` takes it. It always exits 0.
    On any fault the agent stops as if the supervisor were not there.
    """
    try:
        payload = sys.stdin.buffer.read(limits.PROMPT_BYTES)
        # An attempt of ours is judged by the kernel, and the judge's own call must not be judged at all.
        if not (os.environ.get(ATTEMPT_TAG) or os.environ.get(JUDGING)):
            _handle(runtime, payload)
    except Exception as error:
        say(f"agent-supervisor hook: {error}", err=True)


def _handle(runtime: str, payload: bytes) -> None:
    given = json.loads(payload)
    if not isinstance(given, dict):
        raise InvalidArgument("The input is not a JSON object.")
    if runtime == "claude-code" and os.environ.get("CLAUDE_PLUGIN_ROOT"):
        from supervisor_clients.plugins import claude_code

        if claude_code.is_installed():
            return  # Both as a plugin and by `install`. One of the two must keep quiet.
    session = str(given.get("session_id") or "")
    directory = os.path.realpath(str(given.get("cwd") or given.get("directory") or "."))
    match given.get("hook_event_name", "Stop"):
        case "Stop" | "StopFailure" | "session.idle":
            if session and not given.get("subagent"):
                project_files.note_session(directory, session)
            if not project_files.is_disabled(directory, session):
                _judge(HookInput(runtime=runtime, json=json.dumps(given).encode()), directory)
        case "undelivered":
            connect().withdraw_nudge(given["verdict_id"])
        case "UserPromptExpansion" | "command":
            from supervisor_clients.commands.stops.slash_commands import answer

            os.chdir(directory)
            _reply(answer(runtime, session, given))
        case event if runtime == "claude-code":
            from supervisor_clients.plugins.report import report

            if event == "SessionStart":
                project_files.note_session(directory, session)
            report(given)


def _judge(hook: HookInput, directory: str) -> None:
    client = connect()
    request = ReportStopRequest(hook=hook, directory=storable(directory), settings=judge_settings(directory))
    request.environment.CopyFrom(own_environment())
    for response in client.report_stop(request):
        if (verdict := response.verdict).nudged:
            plugin = PLUGINS.get(hook.runtime)
            receipt = {"verdict_id": verdict.verdict_id} if plugin and plugin.takes_verdict_id else {}
            try:
                _reply({"decision": "block", "reason": verdict.judgement.feedback} | receipt)
            except OSError:
                client.withdraw_nudge(verdict.verdict_id)


def _reply(answer: dict[str, Any]) -> None:
    # Unbuffered, so that a runtime that has gone is known of now.
    with open(sys.stdout.fileno(), "w", closefd=False) as output:
        json.dump(answer, output)
