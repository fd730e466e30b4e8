"""How a project is set up and checked."""

from typing import NamedTuple


class Recipe(NamedTuple):
    # Such as "uv" or "cargo".
    tool: str
    # It can be run again in the same worktree.
    setup: str
    # Empty if no tests were found.
    check: str
    # The report that the check writes. It is in a folder that no job's commit takes, even where Git does not ignore it.
    junit: str = ""
    # The check without the report, in case the runner's version cannot write one.
    plain_check: str = ""
    # What a check has to start with, if the set-up is to make any difference to it.
    activation: str = ""
