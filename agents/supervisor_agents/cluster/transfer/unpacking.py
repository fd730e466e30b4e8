"""Taking in a parcel: into a node's mirror, or into the job's worktree at home."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from supervisor_agents.cluster.transfer import strays, visitors
from supervisor_agents.cluster.transfer.repositories import Clone, clones_in, in_mirror, lfs_path, lfs_store
from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import submodules
from supervisor_agents.git.runner import Git
from supervisor_agents.worktrees import committing
from supervisor_agents.worktrees.removal import SET_ASIDE_PREFIX
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import GitFailed
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import some
from supervisor_proto.v1.nodes_pb2 import CARGO_STRAYS, Parcel, UnpackRequest, UnpackResponse
from supervisor_proto.v1.worktrees_pb2 import CommitWorkRequest


def unpack(worktree: Worktree, request: UnpackRequest, path: Path) -> UnpackResponse:
    with zipfile.ZipFile(path) as archive:
        unpacker = _Unpacker(worktree, archive, draft=path.with_suffix(".draft"))
        if unpacker.parcel.cargo == CARGO_STRAYS:
            unpacker.take_strays(is_home=not request.side.is_node)
        elif request.side.is_node:
            unpacker.update_mirror()
        else:
            unpacker.take_home(set_aside=request.set_aside)
    return UnpackResponse(remarks=map(storable, worktree.notes.remarks), is_partial=unpacker.parcel.is_partial)


class _Unpacker:
    def __init__(self, worktree: Worktree, archive: zipfile.ZipFile, draft: Path) -> None:
        self._worktree, self._archive, self._draft = worktree, archive, draft
        self.parcel = Parcel.FromString(archive.read("contents"))

    def update_mirror(self) -> None:
        worktree, parcel = self._worktree, self.parcel
        visitors.add(worktree.place)
        for entry in parcel.repositories:
            git = in_mirror(worktree, entry.submodule)
            git.folder.mkdir(parents=True, exist_ok=True)
            kind = ["--bare"] if entry.submodule else []
            git.output("init", "--quiet", "--template=", f"--object-format={parcel.object_format}", *kind)
            self._take_objects(git, entry)
            _note_shallow(git, list(entry.shallow))
            # A job's clone of a submodule takes only branches.
            holder = "refs/heads/held" if entry.submodule else "refs/held"
            for commit in entry.commits:
                git.output("update-ref", f"{holder}/{commit}", commit)
            if entry.submodule:
                git.output("update-ref", "--no-deref", "HEAD", entry.commits[0])

        mirror = in_mirror(worktree, ())
        for key, value in parcel.settings.items():
            mirror.output("config", "--", key, value)
        (mirror.folder / ".git" / "info").mkdir(exist_ok=True)
        (mirror.folder / ".git" / "info" / "exclude").write_bytes(parcel.excludes)
        # Only an agent's settings are read from here.
        without_large_files = mirror.with_variables({"GIT_LFS_SKIP_SMUDGE": "1"})
        shown = parcel.target_commit or worktree.place.base
        without_large_files.output("checkout", "--quiet", "--force", "--detach", shown, "--")
        if parcel.target_commit:
            mirror.output("update-ref", worktree.target_ref, parcel.target_commit)
        for file in self._files_inside(mirror.folder, parcel.files):
            self._write(file, mirror.folder / os.fsdecode(file.path))

    def take_home(self, *, set_aside: bool) -> None:
        worktree = self._worktree
        worktree.check_is_there()
        worktree.take_over_from_sandbox()
        clones = {clone.submodule: clone for clone in clones_in(worktree)}
        for entry in self.parcel.repositories:
            self._take_into(clones[tuple(entry.submodule)], entry)
        for remark in self.parcel.remarks:
            worktree.notes.remark(remark)
        commit = self.parcel.repositories[0].commits[0]
        if set_aside:
            self._keep(commit, "Work that had not come home from its node")
        elif worktree.git.commit_of(worktree.branch_ref) != commit:
            self._move_worktree(commit)
        worktree.save_notes()

    def take_strays(self, *, is_home: bool) -> None:
        worktree = self._worktree
        worktree.check_is_there()
        received = strays.last_received(worktree)
        digests, changed_on_both_sides = {}, []
        for file in self._files_inside(worktree.folder, self.parcel.files):
            name = os.fsdecode(file.path)
            self._write(file, self._draft)
            incoming = digests[name] = strays.digest_of(self._draft)
            before = received.get(name, "")
            if not (is_home and strays.would_replace_an_edit(worktree, file, incoming=incoming, received=before)):
                self._write(file, worktree.folder / name)
            elif incoming not in (before, file.last_received):
                changed_on_both_sides.append(file)
        if changed_on_both_sides:
            self._keep_files(changed_on_both_sides)
        strays.note_received(worktree, digests)

    def _files_inside(self, top: Path, files: Iterable[Parcel.File]) -> Iterator[Parcel.File]:
        """Each is judged only when its turn comes, since an earlier one may be a link that leads out."""
        for file in files:
            path = top / os.fsdecode(file.path)
            is_inside = Path(os.path.realpath(path.parent)).is_relative_to(top) and path.name != ".."
            if not is_inside or ".git" in (part.lower() for part in Path(os.fsdecode(file.path)).parts):
                self.parcel.is_partial = True
            else:
                yield file

    def _write(self, file: Parcel.File, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_path(path)
        if file.link:
            path.symlink_to(os.fsdecode(file.link))
        else:
            self._extract(file.member, path)
            path.chmod(file.mode & 0o777)

    def _keep_files(self, files: list[Parcel.File]) -> None:
        """Outside the worktree, where no ignore rule is needed to keep a secret out of the next commit."""
        worktree = self._worktree
        folder = Path(tempfile.mkdtemp(prefix=SET_ASIDE_PREFIX, dir=worktree.scratch)).resolve()
        for file in self._files_inside(folder, files):
            self._write(file, folder / os.fsdecode(file.path))
        names = some([os.fsdecode(file.path) for file in files])
        worktree.notes.remark(f"Your edits to {names} were left as they are. The node's versions are in {folder}.")
        worktree.save_notes()

    def _take_into(self, clone: Clone, entry: Parcel.Repository) -> None:
        self._take_objects(clone.git, entry)
        branches = dict(entry.kept)
        if clone.parent and entry.bundle:
            branches[self._worktree.place.branch] = entry.commits[0]
        for branch, commit in branches.items():
            # The worktree's clone of a submodule goes with it.
            if clone.parent and clone.lasting:
                submodules.copy_commit(clone.git, commit, to=clone.lasting, branch=f"refs/heads/{branch}")
            else:
                clone.git.output("update-ref", f"refs/heads/{branch}", commit)

    def _take_objects(self, git: Git, entry: Parcel.Repository) -> None:
        if entry.bundle:
            self._extract(entry.bundle, self._draft)
            git.output("bundle", "unbundle", str(self._draft))
        store = lfs_store(git) if entry.lfs_objects else Path()
        for object_id in entry.lfs_objects:
            if not re.fullmatch(r"[0-9a-f]{64}", object_id):
                raise GitFailed("A parcel names an LFS object that cannot be one.")
            path = lfs_path(store, object_id)
            path.parent.mkdir(parents=True, exist_ok=True)
            # Whole or not at all, since an object that is there is never sent again.
            self._extract(object_id, store / "incoming")
            (store / "incoming").replace(path)

    def _move_worktree(self, commit: str) -> None:
        worktree, git = self._worktree, self._worktree.git
        if git.output("status", "--porcelain", "--ignore-submodules=dirty"):
            committing.commit_work(worktree, CommitWorkRequest(message="Changes made by hand\n"))
        tip = git.commit_of(worktree.branch_ref)
        if tip and tip != worktree.place.last_commit and not git.descends_from(commit, tip):
            self._keep(tip, "What was changed in its worktree here, while it worked on a node,")
        git.output("checkout", "--quiet", "--force", "-B", worktree.place.branch, commit, "--")
        committing.check_out_submodules(worktree)

    def _keep(self, commit: str, what: str) -> None:
        branch = f"{self._worktree.place.branch}-kept-{commit[:8]}"
        self._worktree.git.output("update-ref", f"refs/heads/{branch}", commit)
        self._worktree.notes.remark(f"{what} is on the branch {branch}.")

    def _extract(self, member: str, path: Path) -> None:
        with self._archive.open(member) as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)


def _note_shallow(git: Git, ends: list[str]) -> None:
    """Git takes a commit whose parents are missing for damage, unless it is listed here."""
    if not ends:
        return
    path = git.common_dir() / "shallow"
    known = path.read_text().split() if path.exists() else []
    present = [commit for commit in ends if git.succeeds("cat-file", "-e", commit)]
    if present:
        replace_file(path, "".join(f"{commit}\n" for commit in sorted({*known, *present})))
