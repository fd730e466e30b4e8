"""agent-supervisor install"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import click

from supervisor_clients.display.output import print_json, say
from supervisor_clients.plugins import service
from supervisor_clients.plugins.catalog import PLUGINS
from supervisor_clients.plugins.installing import Changes
from supervisor_clients.settings.options import F, chosen_state, result_options
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.judge_settings import project_folder

TARGETS = {name: import_module(f"supervisor_clients.plugins.{plugin.module}") for name, plugin in PLUGINS.items()}
TARGETS["service"] = service


def target_options(function: F) -> F:
    scope = click.option(
        "--scope",
        type=click.Choice(["user", "project"]),
        default="user",
        help="Everywhere (the default), or only here.",
    )
    target = click.argument("target", type=click.Choice(list(TARGETS), case_sensitive=False))
    return target(scope(result_options(function)))


@click.command("install", epilog="Example: agent-supervisor install claude-code")
@target_options
def command(target: str, scope: str, as_json: bool) -> None:
    """Add the stop judge to an agent, or write a service unit. Other settings are left as they are."""
    apply(lambda project: TARGETS[target].install(project, chosen_state()), scope, as_json)


def apply(change: Callable[[Path | None], Changes], scope: str, as_json: bool) -> None:
    try:
        changes = change(project_folder(".").parent if scope == "project" else None)
    except OSError as error:
        raise InvalidArgument(f"Cannot change {error.filename}: {error.strerror}.") from None
    if as_json:
        return print_json({"changed": changes.files, "notes": changes.notes})
    done = [f"{'Wrote' if Path(path).exists() else 'Removed'} {path}" for path in changes.files]
    return say("\n".join([*(done or ["Nothing needed changing."]), *changes.notes]))
