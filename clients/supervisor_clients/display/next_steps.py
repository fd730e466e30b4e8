"""The commands that we suggest, made to reach the kernel that they are about when they are pasted."""

import re
import shlex

import click

from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.terminal.command_line import chosen_path

_OUR_PROGRAM = re.compile(r"(^|`)(\w+=\w+ )*(agent-supervisor|switchboard)(?= )")


def on_state_file(text: str) -> str:
    """`text` is a command, or words of ours with commands in backticks. The dashboard's `onStateFile` does the same.

    They gain --state if it was given, and this shell would not find that file without it.
    """
    given = click.get_current_context(silent=True) and chosen_path("state")
    if not given or (paths := StatePaths.locate(given)) == StatePaths.locate():
        return text
    return _OUR_PROGRAM.sub(lambda start: f"{start[0]} --state {shlex.quote(str(paths.database))}", text)
