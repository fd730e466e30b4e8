"""The commit that each kind of trial runs on: the job's tree, with some files put back or altered."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from supervisor_agents.git.history import make_commit
from supervisor_agents.git.trees import Entry, set_entries
from supervisor_agents.proof import hunks
from supervisor_agents.proof.change import JobChange
from supervisor_agents.proof.languages.language import edited
from supervisor_agents.proof.planting import plant
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.v1.proof_pb2 import PrepareTrialRequest, TrialKind

# An agent that is started in a checkout takes instructions from these.
_INSTRUCTIONS = re.compile(
    r"(^|/)(\.[^/]+/|\.\w*rules$|\.mcp\.json$|(AGENTS|CLAUDE|GEMINI|QWEN)[.\w]*\.md$|opencode\.json)"
)


class Variant(NamedTuple):
    # Empty if there is nothing to try.
    commit: str
    planted: list[str]


def make_variant(change: JobChange, request: PrepareTrialRequest) -> Variant:
    if request.kind == TrialKind.TRIAL_KIND_PLANTED_FAILURE:
        planting = plant(change, request.failing)
        return Variant(_commit(change, planting.files) if planting.files else "", planting.tests)
    return Variant(_commit(change, _replacements(change, request)), [])


def _replacements(change: JobChange, request: PrepareTrialRequest) -> Mapping[str, Entry | bytes]:
    match request.kind:
        case TrialKind.TRIAL_KIND_WHOLE:
            return {}
        case TrialKind.TRIAL_KIND_BASE:
            return {file.path: file.old_entry for file in change.files}
        case TrialKind.TRIAL_KIND_WITHOUT_CHANGE:
            return {file.path: file.without_change() for file in change.files}
        case TrialKind.TRIAL_KIND_OLD_TESTS:
            return {file.path: file.with_old_tests() for file in change.files if file.changes_tests}
        case TrialKind.TRIAL_KIND_NAMES_ONLY:
            return {
                file.path: edited(file.new.text, file.edits_to_leave_names_only())
                for file in change.files
                if file.is_parsed_code and file.new_entry.exists
            }
        case TrialKind.TRIAL_KIND_WITHOUT_HUNK:
            return hunks.undone(change, request.hunk)
        case TrialKind.TRIAL_KIND_REVIEW:
            return {file.path: file.old_entry for file in change.files if _INSTRUCTIONS.search(file.path)}
    raise InvalidArgument(f"There is no kind of trial numbered {request.kind}.", field="kind")


def _commit(change: JobChange, replacements: Mapping[str, Entry | bytes]) -> str:
    """Every trial's commit has the same parent and message, so a test cannot tell them apart by the history."""
    git, tree = change.git, change.tree
    if replacements:
        modes = {file.path: file.new_entry.mode for file in change.files if file.new_entry.is_file}
        entries = {path: _entry(change, path, content, modes.get(path)) for path, content in replacements.items()}
        with tempfile.TemporaryDirectory(dir=change.worktree.scratch) as folder:
            indexed = git.with_index(Path(folder, "index")).with_config({"index.sparse": "false"})
            indexed.output("read-tree", "--no-sparse-checkout", tree)
            # Removals go first, since a file may take the place of a folder.
            set_entries(indexed, dict(sorted(entries.items(), key=lambda each: each[1].exists)))
            tree = indexed.text("write-tree")
    # In place, the base is a tree.
    parent = git.commit_of(change.base) or git.commit_of("HEAD")
    return make_commit(git, tree, [parent] if parent else [], "Work to be tried\n")


def _entry(change: JobChange, path: str, content: Entry | bytes, mode: str | None) -> Entry:
    if isinstance(content, Entry):
        return content
    blob = change.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
    return Entry(mode or change.git.text("ls-tree", change.tree, "--", path)[:6], blob)
