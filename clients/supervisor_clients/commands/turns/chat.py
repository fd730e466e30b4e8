"""agent-supervisor chat"""

import sys

import click

from supervisor_clients.commands.stops.goal import set_goal
from supervisor_clients.commands.stops.watched_session import Target
from supervisor_clients.commands.turns.foreground import Foreground
from supervisor_clients.display.narration import Narrator
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import complain, print_json, short
from supervisor_clients.display.shapes import Json, approval_json, attempt_json
from supervisor_clients.settings.engine_flags import EngineChoice, engine_flags
from supervisor_clients.settings.options import TEXT, connect, read_prompt, result_options
from supervisor_proto.runtime.errors import InvalidArgument, SupervisorError
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.records.usage import add_usage
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_OUTCOME_UNKNOWN, ATTEMPT_STATUS_RUNNING, Attempt, LogEntry
from supervisor_proto.v1.stops_pb2 import Goal


@engine_flags(default_authority="read-only")
@click.command("chat", epilog='Example: agent-supervisor chat --agent opencode --authority ask "Fix the failing test."')
@click.argument("prompt", type=TEXT)
@click.option("--session", type=TEXT, metavar="NAME", help="Create or resume this session.")
@click.option("--goal", type=TEXT, default="", metavar="TEXT", help="Send the agent back until a model finds this met.")
@click.option("--check", type=TEXT, default="", metavar="CMD", help="Send the agent back until this command exits 0.")
@result_options
def command(prompt: str, session: str | None, goal: str, check: str, as_json: bool, choice: EngineChoice) -> int:
    """Run one supervised turn.

    With - as the PROMPT it is read from standard input. The agent's words go to stdout, and all else to stderr.
    The authority is read-only unless you say otherwise. Ctrl-C interrupts the turn.
    """
    can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    prompt = read_prompt() if prompt == "-" else prompt
    if not prompt.strip():
        raise InvalidArgument("The prompt is empty.")
    client, narrator, activity = connect(), Narrator(live=True, show_text=not as_json), _Activity()
    tracing.start("client")
    with tracing.span("agent-supervisor chat"):
        name = client.open_session(session, choice.settings, defaults=choice.defaults).name
        if goal or check:
            set_goal(client, Target(name), Goal(condition=goal, check=check))
        turn = client.run_turn(name, prompt, worker=choice.settings.worker, options=choice.options)
        try:
            for entry in Foreground(client, turn, narrator, can_ask=can_ask).entries():
                activity.take(entry)
        except SupervisorError as error:
            if turn.attempt.status != ATTEMPT_STATUS_RUNNING:
                raise
            narrator.end_line()
            turn.attempt.status = ATTEMPT_STATUS_OUTCOME_UNKNOWN
            turn.attempt.error = f"Lost sight of attempt {short(turn.attempt_id)}, so its outcome is unknown. {error}"
            complain(turn.attempt.error)

    if not turn.attempt.ended_ms and turn.attempt.status != ATTEMPT_STATUS_OUTCOME_UNKNOWN:
        return exit_codes.INTERRUPTED
    if any(effect["status"] == "outcome_unknown" for effect in activity.effects.values()):
        narrator.line(on_state_file("See what may have run with `agent-supervisor effect pending`."))
    verdict = turn.verdict
    if as_json:
        print_json(
            attempt_json(activity.whole(turn.attempt)) | activity.as_json() | {"verdict": verdict and to_json(verdict)}
        )
    if verdict and verdict.goal.status and not verdict.nudged and not verdict.judgement.goal_met:
        return exit_codes.FAILED
    return exit_codes.FOR_ATTEMPT[turn.attempt.status]


class _Activity:
    """The last word on each effect, claim and approval of a turn, in the order that they began."""

    def __init__(self) -> None:
        self.effects: dict[str, Json] = {}
        self._earlier: list[Attempt] = []
        self._claims: dict[str, Json] = {}
        self._approvals: dict[str, Json] = {}

    def take(self, entry: LogEntry) -> None:
        match entry.WhichOneof("entry"):
            case "effect":
                self.effects[entry.effect.effect_id] = to_json(entry.effect)
            case "attempt" if entry.attempt.ended_ms:
                self._earlier.append(entry.attempt)
            case "claim":
                self._claims[entry.claim.call_id] = to_json(entry.claim)
            case "approval":
                self._approvals[entry.approval.approval_id] = approval_json(entry.approval)

    def whole(self, last: Attempt) -> Attempt:
        """The last attempt, with the usage and changes of those that were sent back before it."""
        for earlier in (each for each in self._earlier if each.attempt_id != last.attempt_id):
            add_usage(last.usage, earlier.usage)
            known = {change.path for change in last.git.changes}
            last.git.changes.extend(change for change in earlier.git.changes if change.path not in known)
        return last

    def as_json(self) -> Json:
        kinds = {"effects": self.effects, "claims": self._claims, "approvals": self._approvals}
        return {key: list(records.values()) for key, records in kinds.items()}
