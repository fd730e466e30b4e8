"""The clean checkout in which a job's trials run, one after another (guarantee 14).

It holds a commit, the user's own copied files, and what the set-up makes. Nothing comes from the job's worktree.

A set-up may build the code, so as a rule the checkout is made afresh and set up again for each trial. One that only
installs packages is reused, as long as the files that say which packages are the same. Whatever the last trial added
is then removed, and if it altered anything that was installed, the checkout is made afresh after all.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from supervisor_agents.git import submodules
from supervisor_agents.git.trees import changes_between
from supervisor_agents.proof.installing import only_installs, says_what_to_install
from supervisor_agents.worktrees import caches, places, removal
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.proof_pb2 import PrepareTrialRequest

_INVENTORY = "after-set-up.json"
_BYTECODE = re.compile(r"/__pycache__/[^/]+$")


def prepare(job: Worktree, trial: Worktree, commit: str, request: PrepareTrialRequest) -> bool:
    """Returns whether it is new, and so has yet to be set up."""
    is_new = not _reuse(trial, commit, request.setup)
    if is_new:
        removal.remove_trial_checkout(job)
        removal.note_trial_checkout(job, trial)
        trial.scratch.mkdir(parents=True)
        job.repository.output("worktree", "add", "--detach", str(trial.folder), commit)
    # The job's clones have its commits, which the user's may not.
    submodules.check_out(trial.git, job.git if (job.folder / ".git").exists() else job.repository)
    if is_new:
        places.copy_untracked_files(trial, list(request.copy))
    return is_new


def note_set_up(trial: Worktree) -> None:
    """From now on the checkout can be reused."""
    inventory = {"commit": trial.git.commit_of("HEAD"), "files": dict(_untracked(trial))}
    replace_file(trial.scratch / _INVENTORY, json.dumps(inventory))


def _reuse(trial: Worktree, commit: str, setup: str) -> bool:
    if not (trial.scratch / _INVENTORY).exists() or not trial.git.commit_of("HEAD"):
        return False
    inventory = json.loads((trial.scratch / _INVENTORY).read_text())
    differing = changes_between(trial.git, inventory["commit"], commit)
    if setup and (any(says_what_to_install(setup, path) for path in differing) or not only_installs(setup, trial)):
        return False
    if any(change.old.is_submodule or change.new.is_submodule for change in differing.values()):
        return False
    installed, present = inventory["files"], dict(_untracked(trial))
    if any(present.get(path) != stamp for path, stamp in installed.items()):
        return False
    for path in present.keys() - installed.keys():
        os.unlink(path)
        _remove_empty_folders_above(Path(path), trial)
    # Python trusts its bytecode if the source has the same size and was written in the same second.
    for cache in {(trial.folder / path).parent / "__pycache__" for path in trial.git.records("ls-files")}:
        removal.remove_folder(cache)
    trial.git.output("checkout", "--quiet", "--force", "--detach", commit, "--")
    for _, inner, _ in submodules.with_users_clones(trial.git, None):
        inner.output("reset", "--quiet", "--hard")
    return True


def _untracked(trial: Worktree) -> Iterator[tuple[str, str]]:
    """Each file's whole path, and a stamp that changes if it is written. Its own virtualenv counts too."""
    tracked = {str(trial.folder / path) for path in trial.git.records("ls-files", "--recurse-submodules")}
    for top in (trial.folder, *trial.scratch.glob("venv-*")):
        for parent, folders, files in os.walk(top):
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            folders[:] = [name for name in folders if name != ".git" and not _is_cargos(Path(parent, name))]
            for path in (os.path.join(parent, name) for name in [*files, *links] if name != ".git"):
                if path not in tracked and not _is_projects_bytecode(path, tracked):
                    found = os.lstat(path)
                    yield path, f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def _is_cargos(folder: Path) -> bool:
    """Cargo rebuilds what a checkout has touched, and building every dependency again could take minutes."""
    return folder.name == "target" and caches.is_tagged_cache(folder)


def _is_projects_bytecode(path: str, tracked: set[str]) -> bool:
    source = _BYTECODE.sub("/" + os.path.basename(path).partition(".")[0].replace("\\", "") + ".py", path)
    return source != path and source in tracked


def _remove_empty_folders_above(path: Path, trial: Worktree) -> None:
    """Python would import an empty one as a package."""
    for folder in path.parents:
        if folder == trial.folder or any(folder.iterdir()):
            return
        folder.rmdir()
