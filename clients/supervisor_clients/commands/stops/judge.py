"""agent-supervisor judge"""

import os

import click

from supervisor_clients.commands.stops import watched_session
from supervisor_clients.commands.stops.judge_files import classify, evaluate
from supervisor_clients.commands.stops.watched_session import Target, session_option
from supervisor_clients.display.narration import describe_usage
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, print_fields, print_json, print_table, say, short
from supervisor_clients.display.shapes import Json
from supervisor_clients.plugins import project_files
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.settings.judge_settings import judge_settings
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.words import numbers_by_word, word
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.judge_pb2 import DescribeJudgeRequest, JudgeStage, StopCategory

_MODES = {
    "on": "Judge stops, and send back those that are early.",
    "off": "Neither judge nor record stops.",
    "shadow": "Judge and record stops, and never nudge.",
}
_RECENT = 5


@click.group("judge", commands=[classify, evaluate], epilog="Example: agent-supervisor judge log")
def command() -> None:
    """See, correct, switch and measure the judge of stops."""


@command.command()
@session_option
@result_options
def status(session: str, as_json: bool) -> None:
    """Show what the judge would use, how it has fared, and its latest verdicts."""
    stops, target = connect().stops, watched_session.named(session) or Target("")
    watch = stops.GetWatch(api.GetWatchRequest(session=target.session)).watch
    asked = DescribeJudgeRequest(settings=judge_settings("."), environment=own_environment())
    asked.runtime = target.runtime or watch.runtime
    found = stops.GetJudgeStatus(api.GetJudgeStatusRequest(judge=asked))
    mode = "off" if project_files.is_disabled(".", target.session) else word(api.WatchMode, watch.mode)
    recent, failure = _verdicts(target.session, _RECENT), found.last_failure
    if as_json:
        shape = to_json(found) | {"mode": mode, "recent": [_verdict_json(each) for each in recent]}
        return print_json(shape | {"last_failure": _verdict_json(failure) if failure.verdict_id else None})
    week = f"{found.stops} stops, {found.nudged} nudged, {found.needing_person} let go unfinished"
    weights = sorted(found.judge.weights.items(), key=lambda item: -abs(item[1]))
    print_fields(
        [
            ("judge", f"{mode} for session {target.session}" if target.session else mode),
            ("model", found.judge.model or f"none. {found.judge.no_model_reason}"),
            ("patterns", "\n".join(found.judge.pattern_files)),
            ("strongest", ", ".join(f"{name} {weight:+.1f}" for name, weight in weights[:_RECENT])),
            ("rubric", "\n".join(found.judge.rubric_files)),
            ("warnings", "\n".join(found.judge.warnings)),
            ("last 7 days", f"{week}, {found.failures} failures of the judge"),
            ("model's share", _models_share(found)),
            ("last failure", failure.judgement.failure and f"{clock_time(failure.at_ms)}  {failure.judgement.failure}"),
        ]
    )
    say()
    return _print_verdicts(recent)


@command.command()
@click.option("--session", type=TEXT, default="", metavar="ID", help="Only this session's.")
@click.option("-n", "count", type=click.IntRange(1, 2**31), default=30, metavar="N", help="The newest N. Default: 30.")
@result_options
def log(session: str, count: int, as_json: bool) -> None:
    """List verdicts, each with its reason."""
    verdicts = _verdicts(session, count)
    if as_json:
        print_json([_verdict_json(each) for each in verdicts])
    else:
        _print_verdicts(verdicts)


@command.command()
@click.argument("verdict_id", type=TEXT, default="", metavar="[ID]")
@session_option
@click.option("--undo", is_flag=True, help="Take the mark back.")
@result_options
def wrong(verdict_id: str, session: str, undo: bool, as_json: bool) -> None:
    """Mark a verdict as wrong, for `train` to learn from. With no ID, the latest."""
    if not verdict_id:
        if not (latest := _verdicts((watched_session.named(session) or Target("")).session, 1)):
            raise NotFound("There is no verdict to mark yet.")
        verdict_id = latest[0].verdict_id
    verdict = connect().stops.MarkVerdict(api.MarkVerdictRequest(verdict_id=verdict_id, wrong=not undo)).verdict
    if as_json:
        return print_json(_verdict_json(verdict))
    if undo:
        return say(f"Stop {short(verdict.verdict_id)} is no longer marked.")
    should = "have been let go" if verdict.judgement.nudge else "have been nudged"
    lesson = on_state_file("`agent-supervisor train` will learn from that.")
    if verdict.goal.status or verdict.judgement.stage == JudgeStage.JUDGE_STAGE_GUARD:
        lesson = "A goal or a guard decided it, which training does not change."
    return say(f"Stop {short(verdict.verdict_id)} should {should}. {lesson}")


def _mode_command(mode: str, about: str) -> click.Command:
    @click.command(mode, help=f"{about}\n\nIt is for one session if that is named or known, and otherwise for all.")
    @session_option
    @result_options
    def switch(session: str, as_json: bool) -> None:
        target = watched_session.named(session) or Target("")
        request = api.UpdateWatchRequest(session=target.session, runtime=target.runtime)
        request.mode = numbers_by_word(api.WatchMode)[mode]
        name = connect().stops.UpdateWatch(request).watch.session
        if name and mode != "off":
            project_files.enable(os.getcwd(), name)
        if as_json:
            print_json({"session": name or None, "mode": mode})
        else:
            say(f"The judge is now {mode} for {f'session {name}' if name else 'every session'}.")

    return switch


for _mode, _about in _MODES.items():
    command.add_command(_mode_command(_mode, _about))


def _models_share(found: api.GetJudgeStatusResponse) -> str:
    if not found.model_calls:
        return ""
    cost = "" if found.usage.cost_microusd else ", at no known price"
    wait = f"Each added a wait of about {found.median_wait_ms / 1000:.1f} s."
    return f"{found.model_calls} stops, {describe_usage(found.usage)}{cost}. {wait}"


def _verdicts(session: str, count: int) -> list[api.Verdict]:
    pages = connect().stops.ListVerdicts(api.ListVerdictsRequest(session=session, last=count))
    return [verdict for page in pages for verdict in page.verdicts]


def _verdict_json(verdict: api.Verdict) -> Json:
    judgement = to_json(verdict.judgement)
    return {key: judgement[key] for key in ("category", "nudge", "confidence")} | to_json(verdict)


def _print_verdicts(verdicts: list[api.Verdict]) -> None:
    rows = [
        (
            short(each.verdict_id),
            clock_time(each.at_ms),
            each.session[:12],
            word(StopCategory, each.judgement.category) or "-",
            f"{'(marked wrong) ' * each.wrong}{each.reason}",
        )
        for each in verdicts
    ]
    print_table(["id", "when", "session", "category", "verdict"], rows, if_empty="No stop has been judged yet.")
