"""A worktree's files as a tree, with only the agent's changes in it. Taking one moves no branch and changes no file.

The tree is built in a copy of the worktree's index, which already knows which files are unchanged, which were added by
force, and which lie outside a sparse checkout. The copy is first told to overlook nothing that is on disk.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from supervisor_agents.git import submodules
from supervisor_agents.git.history import copy_commits, make_commit
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import Change, Entry, changes_between, null_separated, set_entries
from supervisor_agents.worktrees import untracked
from supervisor_agents.worktrees.attribution import bases, unfinished
from supervisor_agents.worktrees.attribution.withholding import Withholding
from supervisor_agents.worktrees.worktree import Worktree

# A job in place moves no branch. Its commits get a fixed time, so the same files in a submodule give the same id.
_NO_TIME = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "@1000000000 +0000")


class Snapshot:
    """Of one repository: the worktree's own, or a submodule at `prefix`. Its lists of paths include the prefix."""

    def __init__(self, worktree: Worktree, git: Git, prefix: str, base: str, message: str, drafts: Path) -> None:
        self.git, self.prefix, self.base = git, prefix, base
        self.head = git.commit_of("HEAD")
        self.index = Path(tempfile.mkdtemp(dir=drafts), "index")
        self.submodules: list[Snapshot] = []
        self.last_seen: dict[str, Change] = {}
        self.unresolved: list[str] = []
        self.half_done = unfinished.half_done_operation(git)
        self._worktree, self._message, self._drafts = worktree, message, drafts
        self._draft = git.with_index(self.index)
        self._withholding = Withholding(worktree, git, prefix, base)
        self._empty_submodules: list[str] = []
        self._commit = ""

        self._take_files()
        on_disk = self._draft.text("write-tree")
        if not prefix and not worktree.is_in_place:
            self.base = bases.current_base(worktree, self.head, on_disk)
        self.tree = self._tree_of_agents_changes(on_disk)
        self.changes = changes_between(git, self.base, self.tree)
        marked = unfinished.with_conflict_markers(git, self.base, self.tree, self.changes)
        self.unresolved += [prefix + path for path in marked]

    def with_submodules(self) -> Iterator["Snapshot"]:
        """Innermost first."""
        for submodule in self.submodules:
            yield from submodule.with_submodules()
        yield self

    def as_commit(self) -> str:
        """The tree on top of whatever the agent has committed itself. It is HEAD if there is nothing to add."""
        self._commit = self._commit or self._make_commit()
        return self._commit

    def add_untracked(self, found: untracked.Untracked) -> None:
        outside = self._draft.records("ls-files", "--others", "--directory")
        # Git does not look into a submodule that is not checked out.
        for path in [*outside, *self._empty_submodules]:
            found.add(self._worktree.folder, self.prefix + path)

    def _take_files(self) -> None:
        try:
            # The copy keeps the index's time, by which Git knows which entries it must check again.
            shutil.copy2(self.git.git_dir() / "index", self.index)
        except FileNotFoundError:
            self._draft.output("read-tree", self.head or "--empty")
        is_sparse = self.git.is_on("core.sparseCheckout")
        pointers = self._read_index(is_sparse)

        differing = self._draft.records("diff-files", "--name-status", "--ignore-submodules=dirty")
        gone = {path for status, path in zip(differing[::2], differing[1::2], strict=True) if status == "D"}
        edited = [path for path in dict.fromkeys(differing[1::2]) if path not in gone and path not in pointers]
        self._forget(sorted(gone), is_sparse)
        # A name that ends in a slash is a repository inside this one.
        others = self._draft.records("ls-files", "--others", "--exclude-standard")
        new = [path for path in others if not path.endswith("/") and not self._withholding.is_left_out(path)]
        self._update_index(["--add", "--remove", "--replace"], [*edited, *new])
        set_entries(self._draft, {path: self._take_submodule(path, pointers[path]) for path in pointers.keys() - gone})

    def _read_index(self, is_sparse: bool) -> dict[str, str]:
        """Clears the marks that hide a file's changes, and returns the commit of each submodule."""
        pointers, assumed, skipped = {}, [], []
        for record in self._draft.records("ls-files", "--stage", "-v"):
            # Nearly every entry is an ordinary file with nothing special about it.
            if record.startswith("H 10"):
                continue
            about, _, path = record.partition("\t")
            mark, mode, object_id, stage = about.split()
            # In a conflict, the job's own side comes second.
            if mode == "160000" and stage in ("0", "2"):
                pointers[path] = object_id
            if stage != "0" and self.prefix + path not in self._worktree.notes.conflicts:
                self.unresolved.append(self.prefix + path)
            if mark.islower():
                assumed.append(path)
            if mark.upper() == "S" and (not is_sparse or os.path.lexists(self.git.folder / path)):
                skipped.append(path)
            elif mark.upper() == "S":
                pointers.pop(path, None)
        self._update_index(["--no-assume-unchanged"], assumed)
        self._update_index(["--no-skip-worktree"], skipped)
        return pointers

    def _forget(self, gone: list[str], is_sparse: bool) -> None:
        if is_sparse and gone:
            # Unlike `update-index`, `git rm` leaves alone a path outside the sparse set. It then exits 1.
            flags = ("--cached", "--force", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            done = self._draft.run("rm", *flags, stdin=null_separated(gone))
            if done.returncode not in (0, 1):
                raise self.git.failure(done)
        else:
            self._update_index(["--force-remove"], gone)

    def _update_index(self, flags: list[str], paths: list[str]) -> None:
        if paths:
            self._draft.output("update-index", *flags, "-z", "--stdin", stdin=null_separated(paths))

    def _take_submodule(self, path: str, in_index: str) -> Entry:
        git = submodules.checked_out_at(self.git, path)
        if not git or path not in submodules.declared(self.git):
            self._empty_submodules += [] if git else [path]
            return Entry("160000", in_index)
        last_head = self._worktree.notes.submodule_heads.get(self.prefix + path, "")
        base = git.commit_of(self.git.text_or_empty("rev-parse", "--verify", f"{self.base}:{path}") or in_index)
        head = git.commit_of("HEAD")
        # Where HEAD went is the agent's choice, and counts as it stands. Only commits on top of the base are new work.
        base = base if base and git.descends_from(head, base) else head
        inner = Snapshot(self._worktree, git, f"{self.prefix}{path}/", base, self._message, self._drafts)
        self.submodules.append(inner)
        # A merge moves the pointer and leaves the submodule behind. That is not the agent moving it back.
        return Entry("160000", in_index if inner.as_commit() == last_head else inner.as_commit())

    def _tree_of_agents_changes(self, on_disk: str) -> str:
        changes = changes_between(self.git, self.base, on_disk)
        self._withholding.take_note(changes)
        corrections = self._withholding.corrections(changes)
        for path, change in changes.items():
            self.last_seen[self.prefix + path] = Change(corrections.get(path, change.new), change.new)
        set_entries(self._draft, corrections)
        return self._draft.text("write-tree") if corrections else on_disk

    def _make_commit(self) -> str:
        git = self.git.with_variables(_NO_TIME) if self._worktree.is_in_place else self.git
        merging = git.commit_of("MERGE_HEAD")
        if self.head and (git.descends_from(self.head, self.base) or merging):
            # The agent may have run `git add -A` itself.
            last_commit = "" if self.prefix else self._worktree.place.last_commit
            kept = [self.base, "--remotes", last_commit or self.base]
            parent = copy_commits(git, self.head, kept, new_tree=self._corrected)
        else:
            parent = self.base
        if not merging and git.tree_of(parent) == self.tree:
            return parent
        return make_commit(git, self.tree, [parent, merging] if merging else [parent], self._message)

    def _corrected(self, tree: str) -> str:
        """The tree of one of the agent's own commits, less the changes that are not the agent's."""
        corrections = self._withholding.corrections(changes_between(self.git, self.base, tree))
        if not corrections:
            return tree
        draft = self.git.with_index(self.index.with_name("earlier"))
        draft.output("read-tree", tree)
        set_entries(draft, corrections)
        return draft.text("write-tree")


class Survey:
    """All that is in a worktree: what would be committed, what stops that, and what would be left behind."""

    def __init__(self, worktree: Worktree, snapshot: Snapshot) -> None:
        notes, parts = worktree.notes, list(snapshot.with_submodules())
        self.snapshot = snapshot
        self.unresolved = sorted({path for part in parts for path in part.unresolved})
        operations = [part.half_done for part in parts if part.half_done not in ("", notes.half_done_before)]
        self.half_done = operations[0] if operations else ""
        notes.last_seen = {path: change for part in parts for path, change in part.last_seen.items()}

        self.untracked = untracked.Untracked()
        for part in [] if worktree.is_in_place else parts:
            part.add_untracked(self.untracked)
        if notes.actor:
            untracked.attribute_to_command(
                worktree.folder, self.untracked, notes, may_be_a_persons=worktree.was_cut_short
            )
        else:
            untracked.attribute_to_agent(worktree.folder, self.untracked, notes)
        self.strays = untracked.strays(worktree.folder, worktree.repository.folder, self.untracked, notes)

    def moved_submodules(self) -> set[str]:
        parts = self.snapshot.with_submodules()
        return {
            part.prefix + path for part in parts for path, change in part.changes.items() if change.new.is_submodule
        }

    @property
    def is_finished(self) -> bool:
        return not (self.half_done or self.unresolved)


@contextmanager
def surveying(
    worktree: Worktree, message: str = "Work in progress\n", *, command_has_ended: bool = False
) -> Iterator[Survey]:
    """Look at all that is in the worktree. The worktree's notes are updated, and the caller may save them.

    `message` is for any commit that is made.
    """
    worktree.was_cut_short = bool(worktree.notes.actor) and not command_has_ended
    worktree.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=worktree.scratch) as drafts:
        yield Survey(worktree, Snapshot(worktree, worktree.git, "", worktree.place.base, message, Path(drafts)))
