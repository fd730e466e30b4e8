"""How a repository writes its commit subjects, judged by the latest of them."""

import re
from collections.abc import Callable

from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.v1.worktrees_pb2 import CommitStyle

_COMMITS_READ = 50
_EXAMPLES = 3
_TYPE = re.compile(r"(?:build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(?:\([^()]*\))?!?: +")
# Written by a program, which includes the commits of a job that was merged without a squash.
_AUTOMATIC = re.compile(r'Revert "|Initial commit|(?:fixup|squash)! |.*: (?:attempt \d+|changes made by the [\w-]+)$')


def style_of(git: Git, commit: str) -> CommitStyle:
    logged = git.lines("log", "--no-merges", f"--max-count={_COMMITS_READ}", "--format=%an%x00%s", commit, "--")
    by_people = (subject for author, _, subject in (line.partition("\0") for line in logged) if "[bot]" not in author)
    subjects = [one_line(storable(each)) for each in by_people if each.strip() and not _AUTOMATIC.match(each)]

    def of_most(holds: Callable[[str], object]) -> bool:
        return 2 * sum(bool(holds(each)) for each in subjects) > len(subjects)

    return CommitStyle(
        is_conventional=of_most(_TYPE.match),
        starts_in_lower_case=of_most(lambda subject: _TYPE.sub("", subject, count=1)[:1].islower()),
        ends_with_full_stop=of_most(lambda subject: subject.endswith(".")),
        examples=subjects[:_EXAMPLES],
    )
