"""Which commit each of our squashes stands for.

Git does not know, and comparing files does not always tell: a hook may have reformatted them, or a later job in the
same squash changed them again. A trailer would do, but an agent can write one. So the pairs are kept in a file in the
repository's Git folder. A pair counts only once its squash is on the branch, so it is safe to note one beforehand.
"""

from pathlib import Path

from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.system.files import replace_file

_PAIRS_KEPT = 1000


def note(git: Git, squash: str, original: str) -> None:
    pairs = [*_pairs(git), [squash, original]][-_PAIRS_KEPT:]
    replace_file(_file(git), "".join(f"{' '.join(pair)}\n" for pair in pairs))


def squashed_into(git: Git, branch: str, tip: str) -> list[str]:
    """The commits of `tip` that `branch` has only as part of a squash, newest first."""
    if not (pairs := _pairs(git)):
        return []
    gained = set(git.lines("rev-list", branch, f"^{tip}", "--"))
    if not (originals := [original for squash, original in pairs if squash in gained]):
        return []
    squashed = set(git.lines("rev-list", "--ignore-missing", *originals, f"^{branch}", "--"))
    return [commit for commit in git.lines("rev-list", tip, f"^{branch}", "--") if commit in squashed]


def _pairs(git: Git) -> list[list[str]]:
    file = _file(git)
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    return [pair for pair in map(str.split, lines) if len(pair) == 2]


def _file(git: Git) -> Path:
    return git.common_dir() / "agent-supervisor-squashes"
