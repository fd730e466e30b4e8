"""Write the command reference from the programs themselves. With --check, fail if the file is out of date."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from paper_trader.cli.main import cli as paper_trader
from supervisor_clients.cli.main import cli as agent_supervisor
from supervisor_clients.dispatch.main import command as agent_dispatch
from supervisor_clients.settings import engine_flags

REFERENCE = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
OPENING = """\
# Commands

`make reference` writes this page from the programs' own `--help`.

Every command takes `--state PATH`, and every one that prints a result takes `--json`. An id may be cut to any unique
prefix. A duration `D` is `90`, `90s`, `15m`, `2h` or `14d`. `switchboard` has the commands that watch the fleet, under
the same names.

| Exit code | |
|---|---|
| 0 | Success |
| 1 | The work failed |
| 2 | Wrong usage, or a refusal |
| 3 | A timeout |
| 4 | The outcome is unknown |
| 130 | Interrupted |
"""
_ON_EVERY_COMMAND = {"--state", "--json", "--help", "--version"}


def page() -> Iterator[str]:
    yield OPENING
    top = click.Context(agent_supervisor, info_name="agent-supervisor")
    for title, names in agent_supervisor.sections.items():
        yield f"## {title}\n"
        for name in names:
            yield from described(agent_supervisor.get_command(top, name), name, top)
    yield "## Engine flags\n\nEach is also a key of [the config file](configuration.md).\n"
    yield table(engine_flags.FLAGS, top)
    yield "## Other programs\n"
    yield from described(agent_dispatch, "agent-dispatch", None)
    yield from described(paper_trader, "paper-trader", None)


def described(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    if command.hidden:
        return
    context = click.Context(command, info_name=name, parent=parent)
    options = [each for each in command.params if not _ON_EVERY_COMMAND.intersection(each.opts)]
    has_engine_flags = not Counter(engine_flags.FLAGS) - Counter(options)
    own = [each for each in options if not (has_engine_flags and each in engine_flags.FLAGS)]
    operands = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    is_only_a_group = isinstance(command, click.Group) and not command.invoke_without_command
    if not is_only_a_group:
        yield f"### `{' '.join([context.command_path.removeprefix('agent-supervisor '), *operands])}`\n"
        yield escaped(inspect.cleandoc(command.help or "").replace("\b\n", "")) + "\n"
        if has_engine_flags:
            yield "It also takes the [engine flags](#engine-flags).\n"
        if flags := table(own, context):
            yield flags
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from described(command.get_command(context, each), each, context)


def table(parameters: list[click.Parameter], context: click.Context) -> str:
    records = [each.get_help_record(context) for each in parameters if isinstance(each, click.Option)]
    rows = [
        f"| `{flag}` | {escaped(about)} |"
        for flag, about in ((part.replace("|", r"\|") for part in each) for each in records if each)
    ]
    return "\n".join(["| Flag | |", "|---|---|", *rows, ""]) if rows else ""


def escaped(text: str) -> str:
    """Outside code, these would be read as Markdown or HTML."""
    parts = text.split("`")
    parts[::2] = [part.replace("<", "&lt;").replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


if __name__ == "__main__":
    text = "\n".join(page())
    if "--check" not in sys.argv:
        REFERENCE.write_text(text)
    elif REFERENCE.read_text() != text:
        sys.exit(f"{REFERENCE.name} is out of date. Run `make reference`.")
