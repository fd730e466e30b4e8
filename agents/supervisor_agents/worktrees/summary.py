"""A job's work as a person reads it: a list of changes, or a patch."""

import os
from collections.abc import Iterable, Sequence

from supervisor_agents.git.trees import PLAIN_DIFF, Change, changes_between, readable
from supervisor_agents.worktrees import stash
from supervisor_agents.worktrees.attribution.conventions import is_test
from supervisor_agents.worktrees.attribution.snapshot import Survey, surveying
from supervisor_agents.worktrees.patterns import matching
from supervisor_agents.worktrees.staging import is_staged
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import LimitExceeded
from supervisor_proto.runtime.words import some
from supervisor_proto.v1.git_pb2 import CHANGE_KIND_ADDED, CHANGE_KIND_DELETED, CHANGE_KIND_MODIFIED, FileChange
from supervisor_proto.v1.worktrees_pb2 import Changes, DiffWorkRequest

_AS_READ = (*PLAIN_DIFF, "--find-renames")


def summarize(worktree: Worktree, survey: Survey, protect: Sequence[str], taken_commit: str = "") -> Changes:
    snapshot, notes = survey.snapshot, worktree.notes
    files = [_file_change(path, change) for path, change in snapshot.changes.items()]
    changes = Changes(tree=snapshot.tree, files=files[: limits.GIT_PATHS], file_count=len(files))
    changes.tests.extend([each for each in files if is_test(each.path)][: limits.GIT_PATHS])
    changes.half_done = survey.half_done
    changes.unresolved.extend(_listed(survey.unresolved))
    changes.strays.extend(_listed(survey.strays))
    changes.withheld.extend(_listed(notes.withheld))
    changes.protected.extend(_listed(_protected(worktree, survey, protect, taken_commit)))
    changes.remarks.extend(_listed([*notes.remarks, *_remarks(worktree, survey)]))
    counted = worktree.git.lines("diff-tree", *_AS_READ, "--numstat", snapshot.base, snapshot.tree) if files else []
    for line in counted:
        # A binary file has dashes for its counts.
        added, removed = (int(count) if count.isdigit() else 0 for count in line.split("\t")[:2])
        changes.insertions += added
        changes.deletions += removed
    return changes


def patch(worktree: Worktree, request: DiffWorkRequest) -> bytes:
    base, tree = worktree.place.base, request.tree
    repository = worktree.repository
    if not request.as_recorded and worktree.folder.exists() and not is_staged(worktree):
        worktree.check_is_there()
        with surveying(worktree) as survey:
            base, tree = survey.snapshot.base, survey.snapshot.tree
    text = repository.output("diff-tree", *_AS_READ, "--patch", base, tree)
    if request.max_bytes:
        return text[: request.max_bytes]
    if len(text) > limits.DIFF_BYTES:
        raise LimitExceeded(f"The diff is over {limits.DIFF_BYTES // limits.MIB} MiB. Run `git diff {base} {tree}`.")
    return text


def _protected(worktree: Worktree, survey: Survey, protect: Sequence[str], taken_commit: str) -> list[str]:
    paths = [part.prefix + path for part in survey.snapshot.with_submodules() for path in part.changes]
    if taken_commit and protect:
        as_taken = survey.snapshot.changes.keys() - changes_between(worktree.git, taken_commit, survey.snapshot.tree)
        paths = [path for path in paths if path not in as_taken]
    # Ignore rules of the agent's own hide nothing from the patterns.
    if any(path.endswith(".gitignore") for path in [*paths, *survey.strays]):
        paths += survey.strays
    prefix = os.path.relpath(worktree.place.root, worktree.folder) + "/"
    return list(matching(protect, prefix, paths))


def _remarks(worktree: Worktree, survey: Survey) -> list[str]:
    if worktree.is_in_place:
        return []
    remarks = [
        f"The agent left work in the stash. `git stash show -p {commit[:8]}` shows it."
        for commit in stash.agents_entries(worktree)
    ]
    snapshot = survey.snapshot
    search = ("--name-only", "--diff-filter=AM", f"-S{worktree.folder}", snapshot.base, snapshot.tree)
    naming_it = worktree.git.records("diff-tree", *PLAIN_DIFF, *search) if snapshot.changes else []
    if naming_it:
        remarks.append(f"The path of the job's worktree, which will not last, is written in {some(naming_it)}.")
    return remarks


def _file_change(path: str, change: Change) -> FileChange:
    kind = CHANGE_KIND_MODIFIED
    if not change.old.exists:
        kind = CHANGE_KIND_ADDED
    elif not change.new.exists:
        kind = CHANGE_KIND_DELETED
    return FileChange(path=readable(path), kind=kind)


def _listed(paths: Iterable[str]) -> list[str]:
    return [readable(path) for path in paths][: limits.GIT_PATHS]
