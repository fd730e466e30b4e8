"""A worktree's submodules. Each is a clone of its own, which goes when the worktree does."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from supervisor_agents.files.allowed import ToolError, open_regular
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import Change
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import GitFailed, StorageError
from supervisor_proto.runtime.text import one_line


def declared(git: Git) -> dict[str, str]:
    """The name of each submodule, by its path."""
    if not (git.folder / ".gitmodules").is_file():
        return {}
    listed = git.text_or_empty("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    settings = (record.partition("\n") for record in listed.split("\0") if record)
    return {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in settings}


def checked_out_at(git: Git, path: str) -> Git | None:
    folder = git.folder / path
    if not (folder / ".git").exists():
        return None
    if not git.is_untrusted:
        return Git.of_checkout(git.workspace, folder)
    git_dir = _named_in(folder / ".git")
    if not git_dir or folder.resolve() != folder or not git_dir.is_relative_to(git.git_dir() / "modules"):
        return None
    # Named outright, so that nothing can be put in the place of .git from now on.
    return Git(git.workspace, folder, variables={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(folder)}).untrusted()


def _named_in(git_file: Path) -> Path | None:
    """The folder that a .git file leads to."""
    try:
        with open_regular(git_file) as file:
            named = os.fsdecode(file.read(limits.TOOL_PATH_CHARS)).removeprefix("gitdir: ").rstrip()
        return (git_file.parent / named).resolve()
    except (OSError, ValueError, RuntimeError, ToolError):
        return None


def users_copy(users_git: Git | None, path: str, name: str) -> Git | None:
    """The user's clone of a submodule. Git keeps it after `submodule deinit` too."""
    if not users_git:
        return None
    if checked_out := checked_out_at(users_git, path):
        return checked_out
    shared = users_git.folder / users_git.text("rev-parse", "--git-common-dir")
    kept = shared / "modules" / name
    is_there = ".." not in Path(name).parts and (kept / "objects").is_dir()
    return Git(users_git.workspace, kept, variables={"GIT_DIR": ".", "GIT_WORK_TREE": "."}) if is_there else None


def with_users_clones(git: Git, users_git: Git | None, prefix: str = "") -> Iterator[tuple[str, Git, Git | None]]:
    """Each submodule that is checked out, at any depth: its path, its clone, and the user's clone if there is one."""
    for path, name in declared(git).items():
        if inner := checked_out_at(git, path):
            users_inner = users_copy(users_git, path, name)
            yield prefix + path, inner, users_inner
            yield from with_users_clones(inner, users_inner, f"{prefix}{path}/")


def check_out(git: Git, users_git: Git | None, prefix: str = "") -> list[str]:
    """Bring every submodule to the commit that the index names. Returns a sentence for each that could not be."""
    problems = []
    for path, name in declared(git).items():
        wanted = git.text_or_empty("rev-parse", "--verify", "--quiet", f":0:{path}")
        source = users_copy(users_git, path, name)
        # With no folder, it is outside a sparse checkout.
        if not wanted or not (git.folder / path).is_dir() or (not source and _is_turned_off(git, name)):
            continue
        try:
            inner = _check_out_one(git, path, name, wanted, source)
        except GitFailed as error:
            problems.append(f"The submodule {prefix}{path} could not be checked out. {one_line(str(error), 300)}")
        else:
            problems += check_out(inner, source, f"{prefix}{path}/")
    return problems


def has_commit(git: Git | None, commit: str) -> bool:
    """Whether the clone has the commit on a branch, a tag or HEAD, where Git will not collect it as garbage."""
    return bool(git and git.commit_of(commit) and not git.text("rev-list", "-1", commit, "--not", "--all", "--"))


def is_published(git: Git, commit: str) -> bool:
    return not git.text("rev-list", "-1", commit, "--not", "--remotes", "--")


def is_only_here(commit: str, git: Git, users_git: Git | None) -> bool:
    return not is_published(git, commit) and not has_commit(users_git, commit)


def copy_commit(git: Git, commit: str, *, to: Git, branch: str) -> None:
    to.with_config({"protocol.file.allow": "always"}).output(
        "fetch", "--no-tags", "--no-recurse-submodules", "--update-shallow", str(git.folder), f"+{commit}:{branch}"
    )
    # Git LFS keeps its content beside the commits, where a fetch does not look.
    large_files = git.git_dir() / "lfs" / "objects"
    if large_files.is_dir():
        shutil.copytree(large_files, to.git_dir() / "lfs" / "objects", copy_function=_copy_if_new, dirs_exist_ok=True)


def follow_merge(users_git: Git, changes: dict[str, Change]) -> list[str]:
    """Move the user's submodules with their pointers, as `submodule update` would. One that they moved stays put.

    Returns a sentence for each that could not be moved. The merge has landed all the same.
    """
    problems = []
    for path, (old, new) in changes.items():
        inner = checked_out_at(users_git, path) if old.is_submodule and new.is_submodule else None
        if inner and inner.commit_of("HEAD") == old.object_id:
            try:
                inner.with_config({"submodule.recurse": "true"}).output("checkout", "--detach", new.object_id, "--")
            except (GitFailed, StorageError) as error:
                problems.append(f"Your submodule {path} was not updated. {one_line(str(error), 300)}")
    return problems


def _copy_if_new(source: str, destination: str) -> None:
    if not os.path.exists(destination):
        shutil.copy2(source, f"{destination}.part")
        os.replace(f"{destination}.part", destination)


def _is_turned_off(git: Git, name: str) -> bool:
    key = f"submodule.{name}.update"
    return (git.setting(key) or git.text_or_empty("config", "--file", ".gitmodules", "--get", key)) == "none"


def _check_out_one(git: Git, path: str, name: str, wanted: str, source: Git | None) -> Git:
    inner = checked_out_at(git, path)
    if inner and inner.commit_of("HEAD") == wanted:
        return inner
    has_source = bool(source and source.commit_of(wanted))
    is_agents_own = not inner and os.path.lexists(git.folder / path / ".git")
    if git.is_untrusted and (is_agents_own or not has_source):
        raise GitFailed("Outside the sandbox, nothing is fetched from an address that a job may have written.")
    # Not `--init`, which would write to the configuration that the user's checkout shares.
    updating = git.with_config({f"submodule.{name}.active": "true"})
    if source and has_source:
        if inner and not inner.commit_of(wanted):
            copy_commit(source, wanted, to=inner, branch="")
        local = {f"submodule.{name}.url": str(source.git_dir()), "protocol.file.allow": "always"}
        updating = updating.with_config(local)
    updating.output("submodule", "update", "--checkout", "--no-recommend-shallow", "--", path)
    cloned = checked_out_at(git, path)
    if not cloned:
        raise GitFailed("Git left its folder empty.")
    # So that a push from here goes where the user's would, and not into the user's clone.
    if not inner and source and (url := source.setting("remote.origin.url")):
        cloned.output("config", "remote.origin.url", url)
    return cloned
