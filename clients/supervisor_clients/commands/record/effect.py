"""agent-supervisor effect"""

import click

from supervisor_clients.display.narration import describe_call
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, print_fields, print_json, print_table, say, short
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.effects_pb2 import GetEffectRequest, ResolveEffectRequest, RetryEffectRequest
from supervisor_proto.v1.records_pb2 import Effect, EffectStatus

_effect_id = click.argument("effect_id", metavar="ID", type=TEXT)
_session = click.option("--session", type=TEXT, default="", metavar="NAME", help="Only this session's.")
_EXIT_CODES = {
    EffectStatus.EFFECT_STATUS_SUCCEEDED: exit_codes.SUCCESS,
    EffectStatus.EFFECT_STATUS_RESOLVED_APPLIED: exit_codes.SUCCESS,
    EffectStatus.EFFECT_STATUS_OUTCOME_UNKNOWN: exit_codes.OUTCOME_UNKNOWN,
}


@click.group("effect", epilog="Example: agent-supervisor effect resolve 3f2a --as applied")
def command() -> None:
    """Read the journal of tool calls, and settle unknown outcomes."""


@command.command("list")
@_session
@result_options
def list_effects(session: str, as_json: bool) -> None:
    """List effects, oldest first."""
    _print_list(connect().list_effects(session=session), as_json, "No effects.")


@command.command()
@_session
@result_options
def pending(session: str, as_json: bool) -> None:
    """List effects that were dispatched and have no receipt."""
    effects = connect().list_effects(session=session, pending=True)
    _print_list(effects, as_json, "Nothing is pending.")
    if not as_json and any(effect.status == EffectStatus.EFFECT_STATUS_OUTCOME_UNKNOWN for effect in effects):
        settle = on_state_file("agent-supervisor effect resolve ID --as applied|not-applied")
        say(f"Check each unknown one, then: {settle}", err=True, dim=True)


@command.command()
@_effect_id
@result_options
def show(effect_id: str, as_json: bool) -> None:
    """Show an effect with its arguments and receipt."""
    _print_one(connect().effects.GetEffect(GetEffectRequest(effect_id=effect_id)).effect, as_json)


@command.command()
@_effect_id
@click.option("--as", "finding", required=True, type=click.Choice(["applied", "not-applied"], case_sensitive=False))
@result_options
def resolve(effect_id: str, finding: str, as_json: bool) -> None:
    """Record what you found out about an unknown outcome. Runs nothing."""
    request = ResolveEffectRequest(effect_id=effect_id, applied=finding == "applied")
    _print_one(connect().effects.ResolveEffect(request).effect, as_json)


@command.command()
@_effect_id
@result_options
def retry(effect_id: str, as_json: bool) -> int:
    """Run the same call again now, unasked, as a new effect linked to the old."""
    effect = (
        connect().effects.RetryEffect(RetryEffectRequest(effect_id=effect_id, environment=own_environment())).effect
    )
    _print_one(effect, as_json)
    return _EXIT_CODES.get(effect.status, exit_codes.FAILED)


def _print_list(effects: list[Effect], as_json: bool, if_empty: str) -> None:
    if as_json:
        return print_json([{key: value for key, value in to_json(each).items() if key != "result"} for each in effects])
    rows = [
        (
            short(each.effect_id),
            clock_time(each.created_ms),
            each.session,
            word(EffectStatus, each.status),
            describe_call(each),
        )
        for each in effects
    ]
    return print_table(["id", "time", "session", "status", "call"], rows, if_empty=if_empty)


def _print_one(effect: Effect, as_json: bool) -> None:
    if as_json:
        return print_json(to_json(effect))
    write = effect.write
    return print_fields(
        [
            ("effect", effect.effect_id),
            ("status", word(EffectStatus, effect.status)),
            ("resolved by", effect.resolved_by),
            ("session", effect.session),
            ("attempt", effect.attempt_id),
            ("retry of", effect.retry_of),
            ("retried as", effect.retried_as),
            ("dispatched", clock_time(effect.dispatched_ms)),
            ("ended", clock_time(effect.ended_ms)),
            ("tool", effect.tool),
            ("arguments", effect.arguments),
            ("hash before", write.path and (write.sha256_before or "no such file")),
            ("hash intended", write.sha256_intended),
            ("result", effect.result.rstrip()),
        ]
    )
