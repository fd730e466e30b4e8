"""The patterns of --protect and --copy, which are written as in .gitignore."""

from collections.abc import Iterable, Iterator

from pathspec import GitIgnoreSpec

from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line


def patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(line.strip().removeprefix("./") for line in lines)
    except ValueError as error:
        raise InvalidArgument(f"A pattern is not valid: {one_line(str(error))}. Write it as in .gitignore.") from None


def matching(lines: Iterable[str], prefix: str, paths: Iterable[str]) -> Iterator[str]:
    """A pattern may be written from the top of the repository, or from the job's root, which is `prefix` below it."""
    matches = patterns(lines).match_file
    return (path for path in paths if matches(path) or matches(path.removeprefix(prefix)))
