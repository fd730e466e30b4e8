"""A shell that stays above a command and carries its tags, so that all of the command's processes can be found.

It stays even if the command execs a program with an empty environment. Its tags are in its arguments as well as its
environment, because macOS hides the environment of /bin/sh.
"""

from collections.abc import Mapping, Sequence

_OPENING = ["-c", '"$@"; exit $?']


def around(argv: Sequence[str], tags: Mapping[str, str]) -> list[str]:
    """The caller puts `tags` in the environment too. They hold no spaces."""
    return ["/bin/sh", *_OPENING, " ".join(f"{name}={value}" for name, value in tags.items()), *argv]


def tags_in(argv: Sequence[str]) -> list[str]:
    """Each is NAME=value. Any other command line has none, whatever it mentions."""
    return argv[3].split() if list(argv[1:3]) == _OPENING and len(argv) > 3 else []
