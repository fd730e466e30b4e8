"""Which of a worktree's differences from its base are not the agent's, or would make sense only on this machine."""

import os
from functools import cache
from pathlib import Path

from supervisor_agents.git import submodules
from supervisor_agents.git.hunks import without_change
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import Change, Entry, identical_on_disk
from supervisor_agents.worktrees import caches
from supervisor_agents.worktrees.attribution.conventions import is_test
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.v1.worktrees_pb2 import ACTOR_SET_UP

# A link into one of these means the same on the next machine.
_SYSTEM_FOLDERS = ("/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/usr", "/var")


class Withholding:
    """For one repository: the worktree's own, or a submodule at `prefix`. Paths are relative to that repository."""

    def __init__(self, worktree: Worktree, git: Git, prefix: str, base: str) -> None:
        self._worktree, self._notes, self._git, self._prefix, self._base = worktree, worktree.notes, git, prefix, base
        self._private = tuple(f"{os.fsdecode(path)}/" for path in worktree.workspace.private_paths)
        self._is_cache = cache(self._find_if_cache)

    def take_note(self, changes: dict[str, Change]) -> None:
        """Note which changes were made by the set-up or check that has just run, or by Git's own conversions."""
        notes = self._notes
        by_a_person = self._staged() if self._worktree.was_cut_short else set()
        for path, change in changes.items() if notes.actor else []:
            committed, on_disk = notes.last_seen.get(self._prefix + path, Change(change.old, change.old))
            if change.new == on_disk or path in by_a_person:
                continue
            if not committed.exists:
                notes.generated.setdefault(self._prefix + path, "")
            elif notes.actor == ACTOR_SET_UP:
                notes.withheld[self._prefix + path] = Change(committed, change.new)
                if self._worktree.was_cut_short:
                    notes.patched.append(self._prefix + path)

        self._follow_renames(changes)

        # With new attributes, new line endings are the point of the change.
        if not any(os.path.basename(path) == ".gitattributes" for path in changes):
            rewritten = {path: old for path, (old, new) in changes.items() if old.mode == new.mode}
            for path in identical_on_disk(self._git, rewritten):
                notes.withheld[self._prefix + path] = changes[path]

    def corrections(self, changes: dict[str, Change]) -> dict[str, Entry]:
        """The entry to commit, for each path where that is not the one on disk."""
        corrected = {}
        for path, (old, new) in changes.items():
            if not old.exists and (self.is_left_out(path) or self._works_only_here(path, new)):
                corrected[path] = old
            elif new.is_link and self._works_only_here(path, new):
                corrected[path] = old
                self._notes.remark(
                    f"{self._prefix}{path} was made a link that works only on this machine. It is left out."
                )
            elif self._prefix + path in self._notes.withheld:
                corrected[path] = self._without(self._notes.withheld[self._prefix + path], new)
        return corrected

    def is_left_out(self, new_path: str) -> bool:
        if self._prefix + new_path in self._notes.generated:
            return True
        return f"{self._git.folder / new_path}/".startswith(self._private) or self._is_cache(new_path)

    def _follow_renames(self, changes: dict[str, Change]) -> None:
        """A file that was moved takes the set-up's lines with it."""
        withheld = self._notes.withheld
        gone = [self._prefix + path for path, change in changes.items() if not change.new.exists]
        by_content = {withheld[path].new: withheld[path] for path in gone if path in withheld}
        for path, (old, new) in changes.items():
            if not old.exists and new in by_content:
                withheld[self._prefix + path] = by_content[new]

    def _staged(self) -> set[str]:
        """The paths that were staged or committed since our last commit. A person does that, and a set-up does not."""
        since = (not self._prefix and self._worktree.place.last_commit) or self._base
        return set(self._git.records("diff-index", "--cached", "--name-only", since))

    def _find_if_cache(self, path: str) -> bool:
        parent, name = os.path.split(path)
        if caches.is_surely_a_cache(name) or (parent and self._is_cache(parent)):
            return True
        full = self._git.folder / path
        # Some repositories do commit such a folder: vendored packages, or a test's fixture.
        is_one = caches.holds_packages(full) or caches.is_tagged_cache(full) or name.endswith(".egg-info")
        return is_one and not is_test(f"{parent}/") and not self._git.succeeds("cat-file", "-e", f"{self._base}:{path}")

    def _works_only_here(self, path: str, entry: Entry) -> bool:
        if entry.is_submodule:
            return path not in submodules.declared(self._git)
        if not entry.is_link:
            return False
        target = self._git.text("cat-file", "blob", entry.object_id)
        if not os.path.isabs(target):
            return os.path.normpath(os.path.join(self._prefix, os.path.dirname(path), target)).split("/")[0] == ".."
        place, variables = self._worktree.place, self._worktree.workspace.environment.variables
        personal = [os.fsdecode(variables.get(name, b"")) for name in ("HOME", "TMPDIR")]
        local = [folder for folder in (place.worktree, place.repository, *personal) if folder.strip("/")]
        is_in = Path(target).is_relative_to
        return any(map(is_in, local)) or not any(map(is_in, _SYSTEM_FOLDERS))

    def _without(self, withheld: Change, found: Entry) -> Entry:
        """`found`, less the change that is withheld."""
        before, after = withheld
        if found == after:
            return before
        if not (before.is_file and after.is_file and found.is_file):
            return found
        blob = without_change(self._git, found.object_id, before=before.object_id, after=after.object_id)
        return Entry(before.mode if found.mode == after.mode else found.mode, blob)
