"""The repository's instructions that Claude Code does not find, once it is kept from the repository's settings.

For each folder given with `--add-dir` it still reads CLAUDE.md, what that imports, and the rules that have no `paths`.
"""

import os
from pathlib import Path

from supervisor_agents.drivers import front_matter
from supervisor_agents.drivers.context import AgentContext, read_text

_OWN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
_LOCAL_FILE = "CLAUDE.local.md"
_SHARED_FILE = "AGENTS.md"
_RULES = ".claude/rules/**/*.md"
FILES = (*_OWN_FILES, _LOCAL_FILE, _SHARED_FILE, _RULES)


class Instructions:
    def __init__(self, context: AgentContext) -> None:
        self._around = context
        self._seen_folders = set(context.folders)

    def at_start(self) -> str:
        """The instructions to add to the system prompt."""
        context = self._around
        paths = []
        for folder in context.folders:
            # A file that is in the worktree itself is one that Claude Code reads.
            paths += [path for path in self._files_in(folder) if path not in [folder / name for name in _OWN_FILES]]
            rules = {**self._rules_in(context.in_checkout(folder)), **self._rules_in(folder)}
            paths += [path for path in rules.values() if _has_paths(path) or not path.is_relative_to(folder)]
        return _quoted(paths)

    def on_reaching(self, file: str) -> str:
        """The instructions in the folders above a file that the agent is about to use. Each folder's are given once."""
        above = reversed(Path(os.path.normpath(file)).parents)
        new = [folder for folder in above if folder.is_relative_to(self._around.top)]
        new = [folder for folder in new if folder not in self._seen_folders]
        self._seen_folders.update(new)
        return _quoted([path for folder in new for path in self._files_in(folder)])

    def _files_in(self, folder: Path) -> list[Path]:
        own = [self._around.find(folder / name) for name in _OWN_FILES]
        shared = None if any(own) else self._around.find(folder / _SHARED_FILE)
        return [path for path in (*own, shared, self._around.find(folder / _LOCAL_FILE)) if path]

    def _rules_in(self, folder: Path) -> dict[Path, Path]:
        rules = filter(self._around.may_read, folder.glob(_RULES))
        return {path.relative_to(folder): path for path in sorted(rules)}


def _has_paths(rule: Path) -> bool:
    return "paths" in front_matter.split(read_text(rule))[0]


def _quoted(paths: list[Path]) -> str:
    # A rule keeps its front matter, which tells the model what paths it is for.
    return "\n\n".join(f"Follow the project's instructions in {path}:\n\n{read_text(path)}" for path in paths)
