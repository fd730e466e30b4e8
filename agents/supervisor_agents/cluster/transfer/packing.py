"""Making a parcel."""

import os
import stat
import zipfile
from collections.abc import Sequence
from pathlib import Path

from supervisor_agents.cluster.transfer import strays
from supervisor_agents.cluster.transfer.repositories import Clone, clones_in, lfs_path, lfs_store
from supervisor_agents.git import submodules
from supervisor_agents.git.runner import Git
from supervisor_agents.worktrees import stash
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.nodes_pb2 import CARGO_STRAYS, PackRequest, Parcel

_SETTINGS = ("user.name", "user.email", "i18n.commitEncoding")
# Each worktree has its own of these, so the user never sees them.
_REFS = "refs/worktree/parcel"
_MOST_COMMITS_SEARCHED = 200


def pack(worktree: Worktree, request: PackRequest, path: Path) -> None:
    worktree.check_is_there()
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        packer = _Packer(worktree, request, archive, bundle=path.with_suffix(".bundle"))
        if request.cargo == CARGO_STRAYS:
            packer.add_strays()
        else:
            packer.add_repositories()
        archive.writestr("contents", packer.parcel.SerializeToString())


class _Packer:
    def __init__(self, worktree: Worktree, request: PackRequest, archive: zipfile.ZipFile, bundle: Path) -> None:
        self._worktree, self._request, self._archive, self._bundle = worktree, request, archive, bundle
        self._is_homeward = request.side.is_node
        self._held = {tuple(each.submodule): each for each in request.held.repositories}
        self._lfs_objects_added: set[str] = set()
        self.parcel = Parcel(cargo=request.cargo)

    def add_repositories(self) -> None:
        commits: dict[tuple[str, ...], list[str]] = {}
        commits[()] = self._homeward_commits() if self._is_homeward else self._outward_commits()
        for clone in clones_in(self._worktree):
            if clone.parent:
                commits[clone.submodule] = _pointed_to(clone, commits[clone.parent.submodule])
            if self._is_homeward and clone.submodule not in self._held:
                # The agent added this submodule, so home has no clone to put its commits in.
                self.parcel.is_partial |= not submodules.is_published(clone.git, "HEAD")
            elif commits[clone.submodule]:
                self._add_repository(clone, commits[clone.submodule])
        if self._is_homeward:
            self.parcel.remarks.extend(map(storable, self._worktree.notes.remarks))
        else:
            self._add_what_a_checkout_has()

    def add_strays(self) -> None:
        notes, top = self._worktree.notes, self._worktree.folder
        present = [path for path in notes.strays if os.path.lexists(top / path)]
        # A repository inside the worktree is listed by one file of its own, and a package's files need the package.
        paths = [path for path in present if ".git" not in Path(path).parts]
        if sum((top / path).lstat().st_size for path in paths) > limits.STRAY_BYTES:
            paths = []
        added = [path for path in paths if self._add_file(top, path)]
        received = strays.last_received(self._worktree)
        for file in self.parcel.files:
            file.last_received = received.get(os.fsdecode(file.path), "")
        self.parcel.is_partial = added != present or bool(notes.patched)

    def _outward_commits(self) -> list[str]:
        git, place = self._worktree.git, self._worktree.place
        self.parcel.target_commit = git.commit_of(self._worktree.target_ref) if place.target else ""
        others = [*filter(None, [self.parcel.target_commit]), *_known(git, self._request.other_commits)]
        return [git.commit_of(self._worktree.branch_ref), place.base, *others]

    def _homeward_commits(self) -> list[str]:
        """The first is the one that the kernel is about to record, wherever the branch is by now."""
        git, tree = self._worktree.git.with_identity(), self._request.unfinished_tree
        unfinished = [git.text("commit-tree", "--no-gpg-sign", "-m", "Work in progress", tree)] if tree else []
        return [self._worktree.place.last_commit, *unfinished]

    def _add_repository(self, clone: Clone, commits: list[str]) -> None:
        git, held = clone.git, self._held.get(clone.submodule, Parcel.Repository())
        entry = self.parcel.repositories.add(submodule=clone.submodule, commits=commits)
        if self._is_homeward:
            entry.kept.update(self._left_out(clone))
        wanted = list(dict.fromkeys([*commits, *entry.kept.values()]))
        exclusions = [f"^{commit}" for commit in _known(git, held.commits)]
        missing = git.lines("rev-list", f"--max-count={_MOST_COMMITS_SEARCHED}", *wanted, *exclusions, "--")
        if missing:
            entry.bundle = self._add_bundle(git, wanted, exclusions)
        shallow = git.common_dir() / "shallow"
        if shallow.exists() and not self._is_homeward:
            entry.shallow.extend(shallow.read_text().split())
        # A node needs only what it will check out. Home needs all that the job has made.
        self._add_lfs_objects(git, missing if self._is_homeward else wanted, set(held.lfs_objects), entry)

    def _add_bundle(self, git: Git, wanted: Sequence[str], exclusions: Sequence[str]) -> str:
        refs = {f"{_REFS}/{number}": commit for number, commit in enumerate(wanted)}
        _update_refs(git, [f"update {ref} {commit}" for ref, commit in refs.items()])
        try:
            git.output("bundle", "create", "--quiet", str(self._bundle), *refs, *exclusions)
        finally:
            _update_refs(git, [f"delete {ref}" for ref in refs])
        return self._add_member(self._bundle)

    def _add_lfs_objects(self, git: Git, commits: Sequence[str], held: set[str], entry: Parcel.Repository) -> None:
        store = lfs_store(git)
        if not any(store.glob("??")):
            return
        named = {line.split()[0] for commit in commits for line in git.lines("lfs", "ls-files", "--long", commit)}
        for object_id in sorted(named - held):
            if lfs_path(store, object_id).is_file():
                entry.lfs_objects.append(object_id)
        for object_id in set(entry.lfs_objects) - self._lfs_objects_added:
            self._archive.write(lfs_path(store, object_id), object_id)
            self._lfs_objects_added.add(object_id)

    def _left_out(self, clone: Clone) -> dict[str, str]:
        """The commits that the agent put on other branches or in the stash, by the branch that keeps each at home."""
        git, branch = clone.git, self._worktree.place.branch
        commits = [] if clone.parent else stash.agents_entries(self._worktree)
        for commit in _known(git, self._worktree.notes.examined):
            if set(git.lines("branch", "--format=%(refname:lstrip=2)", "--list", "*", "--contains", commit)) - {branch}:
                commits.append(commit)
        kept = {f"{branch}-kept-{commit[:8]}": commit for commit in commits}
        for name, commit in kept.items():
            if not git.commit_of(f"refs/heads/{name}"):
                self.parcel.remarks.append(f"The node's commit {commit[:8]} is here on the branch {name}.")
        return kept

    def _add_what_a_checkout_has(self) -> None:
        checkout, parcel = self._worktree.repository, self.parcel
        parcel.object_format = checkout.text("rev-parse", "--show-object-format")
        parcel.settings.update({key: storable(value) for key in _SETTINGS if (value := checkout.setting(key))})
        variables = variables_of(checkout.workspace.environment)
        config_home = variables.get("XDG_CONFIG_HOME") or os.path.join(variables.get("HOME", "/"), ".config")
        named = checkout.text_or_empty("config", "--type=path", "--get", "core.excludesFile")
        users_rules = checkout.folder / named if named else Path(config_home, "git", "ignore")
        # The later rule wins.
        files = [users_rules, checkout.common_dir() / "info" / "exclude"]
        parcel.excludes = b"\n".join(path.read_bytes() for path in files if path.is_file())
        for path in [*self._worktree.notes.copies, ".worktreeinclude"]:
            self._add_file(checkout.folder, path)

    def _add_file(self, top: Path, path: str) -> bool:
        """False if it is neither a file nor a link."""
        source = top / path
        if source.is_symlink():
            target = source.readlink()
            link = os.path.relpath(target, source.parent) if target.is_relative_to(top) else target
            self.parcel.files.add(path=os.fsencode(path), link=os.fsencode(link))
        elif source.is_file():
            mode = stat.S_IMODE(source.stat().st_mode)
            self.parcel.files.add(path=os.fsencode(path), member=self._add_member(source), mode=mode)
        else:
            return False
        return True

    def _add_member(self, source: Path) -> str:
        name = str(len(self._archive.filelist))
        self._archive.write(source, name)
        return name


def _pointed_to(clone: Clone, commits_of_parent: Sequence[str]) -> list[str]:
    """The submodule's commits that those name, as far as they are on this machine."""
    assert clone.parent
    parent = clone.parent.git
    named = (parent.text_or_empty("rev-parse", "--verify", f"{each}:{clone.path}") for each in commits_of_parent)
    found = []
    for commit in filter(None, dict.fromkeys(named)):
        if not clone.git.commit_of(commit) and clone.lasting and clone.lasting.commit_of(commit):
            submodules.copy_commit(clone.lasting, commit, to=clone.git, branch="")
        if clone.git.commit_of(commit):
            found.append(commit)
    return found


def _known(git: Git, commits: Sequence[str]) -> list[str]:
    if not commits:
        return []
    # A partial clone would ask its remote for each that it lacks.
    offline = git.with_variables({"GIT_NO_LAZY_FETCH": "1"}).with_config({"protocol.allow": "never"})
    listed = offline.run("cat-file", "--batch-check", stdin="\n".join([*commits, ""]).encode()).stdout.decode()
    return [line.split()[0] for line in listed.splitlines() if " commit " in line]


def _update_refs(git: Git, commands: Sequence[str]) -> None:
    git.output("update-ref", "--stdin", stdin="\n".join([*commands, ""]).encode())
