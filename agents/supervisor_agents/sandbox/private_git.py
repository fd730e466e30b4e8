"""Lending a sandbox a Git directory of its own, and taking its work back.

No part of the user's can be opened to it. Worktrees share their refs, stash, config and hooks, and whoever can add an
object can delete one. So each repository in the workspace, submodules included, is given a stand-in: a copy of its refs
and index, which reads the user's objects and writes its own.

Afterwards the stand-in is the agent's work, and Git would run whatever its config names. So it is first reduced to
plain data. Its objects are then copied out, and hashed again on the way. In a job, the worktree's HEAD, index and
branch follow the stand-in's, and from there the rest of the code sees what it would have seen with no sandbox. In the
user's own checkout nothing is moved, and commits are kept on new branches.

An operation that is half done, such as a rebase, stays in the stand-in, since its notes can hold commands.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import submodules
from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import null_separated
from supervisor_agents.sandbox import git_settings
from supervisor_agents.sandbox.folders import Folders, name_for
from supervisor_agents.sandbox.outside_git import make_inert
from supervisor_proto.runtime.errors import GitFailed
from supervisor_proto.runtime.system.files import replace_file

_REF_FORMAT = "--format=%(objectname) %(refname) %(worktreepath)"
_OF_THE_CHECKOUT = ("index", "logs/HEAD", "MERGE_HEAD", "MERGE_MSG", "info/sparse-checkout")
_OF_THE_REPOSITORY = ("shallow", "info/exclude", "info/attributes")
_OF_AN_OPERATION = ("rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_REFLOG_LINE = re.compile(rb"^[0-9a-f]{40,64} [0-9a-f]{40,64} [^\n<>]*<[^\n<>]*> \d+ [+-]\d{4}.*\n", re.MULTILINE)


@dataclass
class _Loan:
    """What is remembered about one stand-in. It is kept beside it, where the sandbox cannot write."""

    folder: str
    git_dir: str
    objects: str
    config: str
    # The sandbox has had it since it was last taken back.
    is_out: bool = False
    # The job's branch.
    branch: str = ""
    # The real checkout, as the stand-in last matched it.
    head: str = ""
    index_ns: int = 0
    # By name: the user's refs as they were lent, and those that the agent made or moved.
    given: dict[str, str] = field(default_factory=dict)
    own: dict[str, str] = field(default_factory=dict)
    # Commits on the agent's own branches or in its stash.
    loose_ends: list[str] = field(default_factory=list)
    # In a job: those that were part of its work. The branch may since have a corrected copy in the place of one.
    taken: list[str] = field(default_factory=list)
    # In the user's checkout: the branches that were made to keep those, with their commits.
    kept: dict[str, str] = field(default_factory=dict)


class StandIn:
    def __init__(self, folders: Folders, checkout: Path) -> None:
        self._folders = folders
        self.checkout = checkout
        self.path = folders.own / "git" / name_for(checkout)
        self._record = self.path.with_name(f"{self.path.name}.json")
        self.loan = _Loan(**json.loads(self._record.read_text())) if self._record.exists() else None

    def lend(self, git: Git, settings: git_settings.Settings, objects_inside: Path) -> tuple[Path, Path]:
        """Returns the real checkout's Git directory, and the one that it shares with other worktrees."""
        git_dir, common = (git.folder / each for each in git.lines("rev-parse", "--git-dir", "--git-common-dir"))
        git_dir, common = git_dir.resolve(), common.resolve()
        loan = self.loan or _Loan(str(git.folder), str(git_dir), "", "")
        # It is in use, or holds work that has yet to be taken back.
        if loan.is_out:
            return git_dir, common
        loan.git_dir, loan.objects = str(git_dir), str(common / "objects")
        loan.config = git_settings.of_the_repository(settings)
        if not self.loan:
            remove_path(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / "config").write_text(loan.config, errors="surrogateescape")
        self._borrow_objects(objects_inside)
        for name in _OF_THE_REPOSITORY:
            _copy(common / name, self.path / name)
        loan.given = self._refs_of(git)
        head = _head_of(git, git_dir)
        if (head, self._index_ns(git_dir)) != (loan.head, loan.index_ns):
            self._match_checkout(loan, git_dir, head)
        remove_path(self.path / "refs")
        (self.path / "refs" / "heads").mkdir(parents=True)
        packed = "".join(f"{commit} {name}\n" for name, commit in sorted((loan.given | loan.own).items()))
        (self.path / "packed-refs").write_bytes(os.fsencode(packed))
        loan.is_out = True
        self._save(loan)
        return git_dir, common

    def borrow_objects_in_place(self) -> None:
        """For a sandbox that can show a folder only where it really is."""
        assert self.loan
        self._borrow_objects(Path(self.loan.objects))

    def take_back(self) -> list[str]:
        """Returns what a person should be told."""
        loan = self.loan
        if not loan or not loan.is_out or not self.checkout.is_dir():
            return []
        make_inert(self.path, loan.config)
        real, own = self._git_at(Path(loan.git_dir)), self._git_at(self.path)
        try:
            self._copy_objects(loan, own, real)
            notices = self._take_refs(loan, own, real)
        except GitFailed as error:
            aside = tempfile.mkdtemp(dir=self.path.parent, prefix="damaged-")
            self.path.rename(aside)
            self._record.unlink()
            return [f"The agent's commits could not be read, and are left in {aside}. Its files are whole. {error}"]
        loan.is_out = False
        self._save(loan)
        return notices

    def _match_checkout(self, loan: _Loan, git_dir: Path, head: str) -> None:
        branch, commit, _ = head.split(" ", 2)
        (self.path / "HEAD").write_bytes(os.fsencode(f"ref: {branch}\n" if branch else f"{commit}\n"))
        for name in _OF_AN_OPERATION:
            remove_path(self.path / name)
        for name in [*_OF_THE_CHECKOUT, *(each.name for each in git_dir.glob("sharedindex.*"))]:
            _copy(git_dir / name, self.path / name)
        loan.own = {name: commit for name, commit in loan.own.items() if name not in loan.given}
        loan.branch, loan.head, loan.index_ns = loan.branch or branch, head, self._index_ns(git_dir)

    def _refs_of(self, git: Git) -> dict[str, str]:
        """The user's, without the branches of other jobs."""
        listed = git.lines("for-each-ref", _REF_FORMAT, "refs/heads", "refs/tags", "refs/remotes")
        others = f"{self._folders.worktrees}/"
        return {
            name: commit
            for commit, name, worktree in (line.split(" ", 2) for line in listed)
            if worktree == str(self.checkout) or not worktree.startswith(others)
        }

    def _copy_objects(self, loan: _Loan, own: Git, real: Git) -> None:
        # `make_inert` has cut it off from the user's objects, so these are only its own.
        names = own.output("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        self._borrow_objects(Path(loan.objects))
        if names:
            with tempfile.TemporaryDirectory(dir=self.path.parent) as packs:
                own.output("pack-objects", "--quiet", "--local", "--window=0", f"{packs}/new", stdin=names)
                for pack in Path(packs).glob("*.pack"):
                    with pack.open("rb") as file:
                        real.output("unpack-objects", "-q", stdin=file)
        _copy_large_files(self.path / "lfs" / "objects", Path(loan.objects).with_name("lfs") / "objects")

    def _take_refs(self, loan: _Loan, own: Git, real: Git) -> list[str]:
        refs = {
            name: commit for commit, name, _ in (each.split(" ", 2) for each in own.lines("for-each-ref", _REF_FORMAT))
        }
        loan.own = {name: commit for name, commit in refs.items() if loan.given.get(name) != commit}
        head = own.commit_of("HEAD")
        stash = own.text_or_empty("rev-list", "--walk-reflogs", "refs/stash", "--").split()
        branches = [commit for name, commit in loan.own.items() if name.startswith("refs/heads/")]
        ends = list(dict.fromkeys(filter(None, [head, *branches, *stash])))
        # No ref of the user's may lead to an object that is missing.
        real.output("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin="\n".join(ends).encode())
        if not self._folders.is_jobs_worktree:
            return self._keep_on_branches(loan, real, ends)
        git_dir = Path(loan.git_dir)
        # Otherwise a person has been at work in the worktree meanwhile, and theirs stands.
        if head and _head_of(real, git_dir) == loan.head:
            self._move_worktree(loan, own, real, refs.get(loan.branch, ""), head)
            loan.head, loan.index_ns = _head_of(real, git_dir), self._index_ns(git_dir)
            loan.taken = [commit for commit in ends if commit in loan.taken or real.descends_from(head, commit)]
        loan.loose_ends = [commit for commit in ends if commit not in loan.taken]
        return []

    def _move_worktree(self, loan: _Loan, own: Git, real: Git, branch_tip: str, head: str) -> None:
        git_dir = Path(loan.git_dir)
        _follow_index(own, real)
        if branch_tip and branch_tip != loan.given.get(loan.branch):
            real.output("update-ref", loan.branch, branch_tip)
        if loan.branch and own.text_or_empty("symbolic-ref", "--quiet", "HEAD") == loan.branch:
            real.output("symbolic-ref", "HEAD", loan.branch)
        else:
            real.output("update-ref", "--no-deref", "HEAD", head)
        if (git_dir / "logs/HEAD").exists() and (self.path / "logs/HEAD").is_file():
            (git_dir / "logs/HEAD").write_bytes(b"".join(_REFLOG_LINE.findall((self.path / "logs/HEAD").read_bytes())))
        if merging := own.commit_of("MERGE_HEAD"):
            (git_dir / "MERGE_HEAD").write_text(f"{merging}\n")
        else:
            (git_dir / "MERGE_HEAD").unlink(missing_ok=True)

    def _keep_on_branches(self, loan: _Loan, real: Git, commits: list[str]) -> list[str]:
        notices = []
        for commit in commits:
            if commit in loan.loose_ends or submodules.has_commit(real, commit):
                continue
            earlier = (name for name, tip in loan.kept.items() if real.commit_of(name) == tip)
            carried_on = (name for name in earlier if real.descends_from(commit, loan.kept[name]))
            branch = next(carried_on, f"sandbox/{commit[:8]}")
            real.output("update-ref", f"refs/heads/{branch}", commit)
            loan.kept[branch] = commit
            where = "" if self.checkout == self._folders.top else f" of {self.checkout}"
            notices.append(f"What the agent committed or stashed is on the branch {branch}{where}. Yours did not move.")
        loan.loose_ends = commits
        return notices

    def _borrow_objects(self, objects: Path) -> None:
        if (self.path / "objects").is_symlink():
            (self.path / "objects").unlink()
        remove_path(self.path / "objects" / "info")
        (self.path / "objects" / "info").mkdir(parents=True)
        (self.path / "objects" / "info" / "alternates").write_bytes(os.fsencode(f"{objects}\n"))

    def _index_ns(self, git_dir: Path) -> int:
        """Not in the user's own checkout, where a mere `git status` rewrites the index."""
        is_watched = self._folders.is_jobs_worktree and (git_dir / "index").exists()
        return (git_dir / "index").stat().st_mtime_ns if is_watched else 0

    def _git_at(self, git_dir: Path) -> Git:
        variables = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.checkout), "GIT_NO_REPLACE_OBJECTS": "1"}
        return Git(self._folders.workspace, self.checkout, variables=variables)

    def _save(self, loan: _Loan) -> None:
        self.loan = loan
        if self._folders.is_agents:
            replace_file(self._record, json.dumps(asdict(loan)))


def take_back(folders: Folders) -> list[str]:
    """Every stand-in that is out. No process of the sandbox may be alive. Returns what a person should be told."""
    checkouts = [Path(json.loads(each.read_text())["folder"]) for each in (folders.own / "git").glob("*.json")]
    # A submodule's commits come before the commit that points to them.
    return [notice for each in sorted(checkouts, reverse=True) for notice in StandIn(folders, each).take_back()]


def agents_git_dir(git: Git) -> Path | None:
    """The stand-in for this checkout. None if there is no sandbox, or the checkout has moved on without it."""
    stand_in = _stand_in_for(git)
    if stand_in and stand_in.loan and stand_in.loan.head == _head_of(git, Path(stand_in.loan.git_dir)):
        return stand_in.path
    return None


def loose_ends(git: Git) -> list[str]:
    """The commits that the agent had on its own branches, or in its stash, in the stand-in for this checkout."""
    stand_in = _stand_in_for(git)
    return stand_in.loan.loose_ends if stand_in and stand_in.loan else []


def _stand_in_for(git: Git) -> StandIn | None:
    return StandIn(Folders(git.workspace), git.folder) if git.workspace.HasField("confinement") else None


def _head_of(git: Git, git_dir: Path) -> str:
    """Its branch, its commit and what it is merging, with a space after the first two."""
    merging = (git_dir / "MERGE_HEAD").read_text().strip() if (git_dir / "MERGE_HEAD").exists() else ""
    # One call gives both, except before the first commit.
    found = git.text_or_empty("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--").split()
    commit, branch = found[:2] if found else ("", git.text("symbolic-ref", "HEAD"))
    return f"{'' if branch == 'HEAD' else branch} {commit} {merging}"


def _follow_index(own: Git, real: Git) -> None:
    """Entry by entry, so that Git checks each path, and believes nothing about the files that it has not seen."""
    wanted, present = _entries_of(own), _entries_of(real)
    differing = [path for path in sorted(wanted.keys() | present.keys()) if wanted.get(path) != present.get(path)]
    removals = [f"0 {'0' * len(present[path][0].split()[1])}\t{path}" for path in differing if path in present]
    additions = [f"{entry}\t{path}" for path in differing for entry in wanted.get(path, [])]
    if differing:
        real.output("update-index", "-z", "--index-info", stdin=null_separated([*removals, *additions]))
    # A file that the agent's sparse checkout leaves out has not been deleted.
    left_out = [record[2:] for record in own.records("ls-files", "-t") if record.startswith("S ")]
    absent = [path for path in left_out if not os.path.lexists(real.folder / path)]
    if absent and real.is_on("core.sparseCheckout"):
        real.output("update-index", "--skip-worktree", "-z", "--stdin", stdin=null_separated(absent))
    elif absent:
        real.output("checkout-index", "-z", "--stdin", stdin=null_separated(absent))


def _entries_of(git: Git) -> dict[str, list[str]]:
    """By path. One that is in conflict has several."""
    entries = defaultdict(list)
    for record in git.records("ls-files", "--stage"):
        entry, _, path = record.partition("\t")
        entries[path].append(entry)
    return dict(entries)


def _copy_large_files(source: Path, destination: Path) -> None:
    """Git LFS names each by its digest, and trusts that name."""
    for file in source.glob("*/*/*"):
        copy = destination / file.relative_to(source)
        if copy.exists() or not file.is_file():
            continue
        with file.open("rb") as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() != file.name:
                continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copyfile(file, f"{copy}.part"), copy)


def _copy(source: Path, copy: Path) -> None:
    remove_path(copy)
    with suppress(FileNotFoundError):
        copy.parent.mkdir(exist_ok=True)
        # With its time, by which Git knows which entries of an index it must check again.
        shutil.copy2(source, copy)
