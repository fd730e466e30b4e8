"""The files under a folder that a tool may see and that Git does not ignore."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from supervisor_agents.files.allowed import AllowedPaths, ToolError, open_regular
from supervisor_proto.runtime import limits

# Each folder's rules, outermost first.
_Rules = list[tuple[str, GitIgnoreSpec]]


def walk(allowed: AllowedPaths, start: Path) -> Iterator[os.DirEntry[str]]:
    """Shallowest first, so that a listing that is cut still shows the whole top level. Links are not entered."""
    folders = deque([(start, _inherited_rules(allowed.root, start))])
    while folders:
        folder, rules = folders.popleft()
        rules = rules + _rules_of(folder, ".gitignore")
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError:
            if folder == start:
                raise
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if allowed.denies(Path(entry.path)) or _is_ignored(entry.path + "/" * is_folder, rules):
                continue
            if entry.is_symlink() and not allowed.allows(entry.path):
                continue
            yield entry
            if is_folder:
                folders.append((Path(entry.path), rules))


def _inherited_rules(root: Path, start: Path) -> _Rules:
    top = next((folder for folder in (start, *start.parents) if os.path.exists(folder / ".git")), root)
    rules = _rules_of(top, ".git/info/exclude")
    for folder in reversed(start.parents):
        if folder.is_relative_to(top):
            rules += _rules_of(folder, ".gitignore")
    # Asking for an ignored folder by name is a wish to see inside it.
    return [] if start != top and _is_ignored(f"{start}/", rules) else rules


def _rules_of(folder: Path, name: str) -> _Rules:
    try:
        with open_regular(folder / name) as file:
            lines = file.read(limits.TOOL_FILE_BYTES).decode("utf-8-sig", errors="surrogateescape").splitlines()
    except (OSError, ToolError):
        return []
    return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(filter(_is_valid_pattern, lines)))]


def _is_valid_pattern(line: str) -> bool:
    """Git skips a malformed line, where pathspec would refuse the whole file."""
    with suppress(Exception):
        GitIgnoreSpec.from_lines([line])
        return True
    return False


def _is_ignored(path: str, rules: _Rules) -> bool:
    for folder, spec in reversed(rules):
        if (ignored := spec.check_file(path.removeprefix(folder)).include) is not None:
            return ignored
    return False
