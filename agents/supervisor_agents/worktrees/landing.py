"""Moving the user's checkout to a merged commit: wholly, or not at all.

Git replaces files one at a time, and leaves them cut short if the disk fills. It removes a file before it writes the
new one, though, so a hard link made beforehand keeps the old content, and renaming it back needs no space.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import Entry, changes_between, identical_on_disk
from supervisor_agents.worktrees.staging import merge, readable_paths
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import SupervisorError, WrongStatus, error_for
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.words import some


def ready_checkout(worktree: Worktree) -> Git | None:
    """The checkout that has the target, or None if it is checked out nowhere. It must have no uncommitted changes."""
    repository, target = worktree.repository, worktree.place.target
    shared = repository.common_dir()
    # While a branch is rebased no checkout has it, and the rebase would end by undoing the merge.
    for name in [*shared.glob("rebase-*/head-name"), *shared.glob("worktrees/*/rebase-*/head-name")]:
        if name.read_bytes().strip() == os.fsencode(worktree.target_ref):
            raise WrongStatus(f"{target} is being rebased, and nothing was merged. Finish or abort that first.")
    folder = repository.text("for-each-ref", "--format=%(worktreepath)", worktree.target_ref)
    # With a separate Git folder, that is what the listing gives.
    if repository.text_or_empty("symbolic-ref", "--quiet", "HEAD") == worktree.target_ref:
        folder = str(repository.folder)
    if not folder:
        return None
    checkout = Git.of_checkout(worktree.workspace, folder)
    _Backup(checkout).recover()
    if changed := uncommitted_changes(checkout):
        raise WrongStatus(
            f"{folder} has uncommitted changes to {some(changed)}, and nothing was merged. Commit or stash them first."
        )
    return checkout


def uncommitted_changes(git: Git) -> list[str]:
    """The tracked paths that have changes, staged or not."""
    flags = ("--porcelain=2", "--untracked-files=no", "--no-renames", "--ignore-submodules=all")
    changed = set()
    unstaged = {}
    for record in git.records("status", *flags):
        if record.startswith("u "):
            # A conflict has more fields before its path.
            changed.add(record.split(" ", 10)[-1])
        elif not record.startswith("#"):
            _, status, _, _, mode, mode_on_disk, _, object_id, path = record.split(" ", 8)
            changed.add(path)
            if status == ".M" and mode == mode_on_disk:
                unstaged[path] = Entry(mode, object_id)
    return readable_paths(sorted(changed - identical_on_disk(git, unstaged)))


def fast_forward(checkout: Git, branch: str, old: str, new: str) -> None:
    backup = _Backup(checkout)
    try:
        backup.make(old, new)
        # A new link changes a file's ctime, which Git could take for an edit.
        config = {"core.trustctime": "false", f"branch.{branch}.mergeOptions": ""}
        merge(checkout.with_config(config), "--ff-only", "--no-overwrite-ignore", new)
        crash_point("after_fast_forward")
    except SupervisorError as error:
        if checkout.commit_of("HEAD") != new:
            backup.restore()
            raise error_for(error.reason, f"{error} Nothing was merged, and your checkout is as it was.") from None
    finally:
        backup.discard_unless_needed()


class _Backup:
    """A backup of the index and of the files that a merge will touch. It is kept in the checkout's own Git folder."""

    def __init__(self, checkout: Git) -> None:
        self._git, self._git_dir = checkout, checkout.git_dir()
        self._folder = self._git_dir / "agent-supervisor-backup"
        self._plan = self._folder / "plan.json"

    def make(self, old: str, new: str) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        changes, top = changes_between(self._git, old, new), self._git.folder
        files = [path for path, change in changes.items() if not (change.old.is_submodule or change.new.is_submodule)]
        # An untracked file in the way is the user's. Git refuses to merge over it, and it is never touched here.
        added = [path for path in files if not _is_file_or_link(top / path)]
        existing = [path for path in files if changes[path].old.exists and _is_file_or_link(top / path)]
        for number, path in enumerate(existing):
            _link_or_copy(top / path, self._folder / str(number))
        _link_or_copy(self._git_dir / "index", self._folder / "index")
        was_locked = (self._git_dir / "index.lock").exists()
        draft = self._folder / "draft"
        plan = {"old": old, "new": new, "added": added, "existing": existing, "locked": was_locked}
        draft.write_text(json.dumps(plan | {"folders": _folders_on_the_way(top, added)}))
        draft.replace(self._plan)

    def recover(self) -> None:
        """After a crash in mid-merge. The user may have been at work since, so only what Git wrote is undone."""
        if self._plan.exists() and self._git.commit_of("HEAD") == json.loads(self._plan.read_text())["old"]:
            self.restore(only_what_git_wrote=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def restore(self, *, only_what_git_wrote: bool = False) -> None:
        if not self._plan.exists():
            return
        plan, top = json.loads(self._plan.read_text()), self._git.folder

        def may_undo(path: str) -> bool:
            return not only_what_git_wrote or self._was_written_from(plan["new"], path)

        # A plan that an older version left has no folders.
        users_folders = set(plan.get("folders", []))
        for path in plan["added"]:
            if _is_file_or_link(top / path) and may_undo(path):
                (top / path).unlink()
            # Git may have made the folder and never got to the file.
            for folder in Path(path).parents[:-1]:
                if str(folder) not in users_folders:
                    with suppress(OSError):
                        (top / folder).rmdir()
            # Git removes an empty folder that is in a file's way.
            if path in users_folders:
                with suppress(OSError):
                    (top / path).mkdir()
        for number, path in enumerate(plan["existing"]):
            if os.path.lexists(self._folder / str(number)) and may_undo(path):
                (top / path).parent.mkdir(parents=True, exist_ok=True)
                _put_back(self._folder / str(number), top / path)
        if not only_what_git_wrote and not plan["locked"]:
            (self._git_dir / "index.lock").unlink(missing_ok=True)
        if not only_what_git_wrote or self._git.succeeds("diff-index", "--cached", "--quiet", plan["new"]):
            _put_back(self._folder / "index", self._git_dir / "index")
        self._plan.unlink()

    def discard_unless_needed(self) -> None:
        if not self._plan.exists() or self._git.commit_of("HEAD") != json.loads(self._plan.read_text())["old"]:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _was_written_from(self, commit: str, path: str) -> bool:
        """Whether the file is missing, or is all or the start of what that commit has."""
        full = self._git.folder / path
        if not os.path.lexists(full):
            return True
        found = os.fsencode(full.readlink()) if full.is_symlink() else full.read_bytes()
        return self._git.run("cat-file", "--filters", f"{commit}:{path}").stdout.startswith(found)


def _folders_on_the_way(top: Path, paths: list[str]) -> list[str]:
    """The folders that are now at or above these paths. One that is reached through a link does not count."""
    places = {place for path in map(Path, paths) for place in (path, *path.parents[:-1])}
    real_top = top.resolve()
    folders = [place for place in places if (top / place).is_dir()]
    return sorted(str(folder) for folder in folders if (top / folder).resolve() == real_top / folder)


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _link_or_copy(path: Path, backup: Path) -> None:
    try:
        os.link(path, backup, follow_symlinks=False)
    except OSError:
        shutil.copy2(path, backup, follow_symlinks=False)


def _put_back(backup: Path, path: Path) -> None:
    # Where Git never got to the file, both are names of the same one, and renaming does nothing.
    try:
        os.replace(backup, path)
    except OSError:
        path.unlink(missing_ok=True)
        shutil.move(backup, path)
