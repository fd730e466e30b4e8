"""Work that cannot be committed as it stands: an operation left half done, or a conflict."""

import re

from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import PLAIN_DIFF, Change, Entry
from supervisor_agents.sandbox import private_git
from supervisor_agents.worktrees.attribution.conventions import is_test

# By the file that Git keeps meanwhile. A merge is not among them: with its conflicts resolved, a commit concludes it.
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}
_MAY_QUOTE_A_CONFLICT = (".md", ".rst", ".adoc", ".diff", ".patch")
_MARKER_SIZE = 7


def half_done_operation(git: Git) -> str:
    git_dirs = list(filter(None, [git.git_dir(), private_git.agents_git_dir(git)]))
    return next((name for file, name in _OPERATIONS.items() for each in git_dirs if (each / file).exists()), "")


def with_conflict_markers(git: Git, base: str, tree: str, changes: dict[str, Change]) -> list[str]:
    """The files that have more markers than they had. A new test or document may be about conflicts."""
    if not changes:
        return []
    suspects = git.records("diff-tree", *PLAIN_DIFF, "--name-only", "--text", "-G^(<{7}|>{7})", base, tree)
    marked = []
    for path in suspects:
        old, new = changes[path]
        if not old.exists and (is_test(path) or path.endswith(_MAY_QUOTE_A_CONFLICT)):
            continue
        # Git's own way to say that a file holds lines that only look like markers.
        size = git.records("check-attr", "conflict-marker-size", "--", path)[2]
        length = int(size) if size.isdecimal() and len(size) < 4 else _MARKER_SIZE
        marker = re.compile(rb"^(<{%d}|>{%d})( |\r?$)" % (length, length), re.MULTILINE)
        if _count(git, marker, new) > _count(git, marker, old):
            marked.append(path)
    return marked


def _count(git: Git, marker: re.Pattern[bytes], entry: Entry) -> int:
    return len(marker.findall(git.output("cat-file", "blob", entry.object_id))) if entry.is_file else 0
