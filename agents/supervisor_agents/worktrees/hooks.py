"""Getting a staged merge ready for one of the repository's commit hooks, and taking what the hook made of it.

A hook runs the job's code, so it is never run here. The kernel runs it as it runs a check, in the sandbox if there is
one. It sees what it would see under `git commit`: HEAD at the target, and the merged files in the index. A sandbox's
index is thrown away afterwards, so what the hook changed is read from the files.
"""

import json
import os
import shlex
import shutil
from pathlib import Path

from supervisor_agents.files.allowed import open_regular
from supervisor_agents.files.removing import remove_path
from supervisor_agents.git.history import make_commit
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import null_separated
from supervisor_agents.worktrees import committing, staging
from supervisor_agents.worktrees.patterns import matching
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.words import some
from supervisor_proto.v1 import worktrees_pb2 as api

_NAMES = ("pre-commit", "commit-msg")


def installed(worktree: Worktree) -> list[str]:
    """In the order in which Git runs them."""
    folder = _users_folder(worktree.repository)
    return [name for name in _NAMES if (folder / name).is_file() and os.access(folder / name, os.X_OK)]


def begin(worktree: Worktree, request: api.BeginHookRequest) -> api.BeginStepResponse:
    git, shared, staged = worktree.git, staging.hooks_folder(worktree), staging.staged_commit(worktree)
    remove_path(shared)
    shared.mkdir()
    (shared / "COMMIT_EDITMSG").write_text(request.message, encoding="utf-8")
    hook = [str(_folder_to_run_from(worktree) / request.hook)]
    hook += [str(shared / "COMMIT_EDITMSG")] if request.hook == "commit-msg" else []

    git.output("reset", "--quiet", staged, "--")
    _before_hook(worktree).write_text(json.dumps([*_edited(git), *_untracked(git)]))
    git.output("update-ref", "--no-deref", "HEAD", f"{staged}^")
    begun = committing.begin_step(worktree, api.BeginStepRequest(actor=api.ACTOR_SET_UP))
    list_added = f"git diff --cached --name-only --no-renames --diff-filter=A -z {staged}"
    begun.command = (
        f"cd {shlex.quote(str(worktree.folder))} && GIT_EDITOR=: {shlex.join(hook)}; code=$?; "
        f"{list_added} > {shlex.quote(str(shared / 'added'))}; exit $code"
    )
    return begun


def end(worktree: Worktree, request: api.EndHookRequest) -> api.EndHookResponse:
    git, shared, staged = worktree.git, staging.hooks_folder(worktree), staging.staged_commit(worktree)
    git.output("update-ref", "--no-deref", "HEAD", staged)
    git.output("reset", "--quiet", staged, "--")
    added = set(os.fsdecode(_read(shared / "added")).split("\0")).intersection(_untracked(git))
    # What the set-up changed or made is not the hook's doing, and never lands.
    rewritten = sorted({*_edited(git), *added}.difference(json.loads(_before_hook(worktree).read_text())))
    prefix = os.path.relpath(worktree.place.root, worktree.folder).removesuffix(".")
    if protected := list(matching(request.protect, prefix and f"{prefix}/", rewritten)):
        raise WrongStatus(
            f"A commit hook changed {some(staging.readable_paths(protected))}, which is protected, and nothing was "
            "merged. Add --no-hooks to land it as it is."
        )
    if rewritten:
        git.output("update-index", "--add", "--remove", "-z", "--stdin", stdin=null_separated(rewritten))
        parents = git.lines("rev-parse", f"{staged}^@")
        staging.set_staged(worktree, make_commit(git, git.text("write-tree"), parents, "As a hook left it\n"))
    message = _read(shared / "COMMIT_EDITMSG").decode(errors="replace")
    return api.EndHookResponse(rewritten=staging.readable_paths(rewritten), message=message)


def _users_folder(repository: Git) -> Path:
    # The last value is our own, which turns hooks off.
    *settings, _ = repository.records("config", "--type=path", "--get-all", "core.hooksPath")
    folder = repository.folder / settings[-1] if settings else repository.common_dir() / "hooks"
    return Path(os.path.normpath(folder))


def _folder_to_run_from(worktree: Worktree) -> Path:
    repository = worktree.repository
    folder = _users_folder(repository)
    if folder.is_relative_to(repository.folder) and not folder.is_relative_to(repository.common_dir()):
        inside = folder.relative_to(repository.folder)
        _copy_generated_files(worktree, inside)
        return worktree.folder / inside
    if not worktree.is_confined:
        return folder
    return Path(shutil.copytree(folder, staging.hooks_folder(worktree) / "hooks", ignore_dangling_symlinks=True))


def _copy_generated_files(worktree: Worktree, folder: Path) -> None:
    """Husky's hooks are in .husky/_, which Git ignores. The user's replace any that an agent has put there."""
    repository = worktree.repository
    for path in repository.records("ls-files", "--others", "--", str(folder)):
        original, copy = repository.folder / path, worktree.folder / path
        if original.is_file() and Path(os.path.realpath(copy.parent)).is_relative_to(worktree.folder):
            copy.parent.mkdir(parents=True, exist_ok=True)
            remove_path(copy)
            shutil.copy2(original, copy)


def _edited(git: Git) -> list[str]:
    return git.records("diff", "--name-only", "--no-renames", "--ignore-submodules", "HEAD", "--")


def _untracked(git: Git) -> list[str]:
    return git.records("ls-files", "--others", "--exclude-standard")


def _before_hook(worktree: Worktree) -> Path:
    return worktree.scratch / "before-hook.json"


def _read(path: Path) -> bytes:
    """The hook could have put anything there, such as a link to a file that its sandbox hides."""
    if path.is_symlink() or not path.is_file():
        return b""
    with open_regular(path) as file:
        return file.read(limits.MIB)
