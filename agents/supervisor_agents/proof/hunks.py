"""The pieces of a job's change to the code, each of which can be undone by itself."""

import io
import itertools
from collections.abc import Iterator

from supervisor_agents.git.hunks import hunks_between
from supervisor_agents.git.trees import Entry, readable
from supervisor_agents.proof.change import ChangedFile, JobChange
from supervisor_agents.proof.roles import Role, is_testable
from supervisor_agents.proof.sources import Source
from supervisor_proto.runtime import limits
from supervisor_proto.v1.proof_pb2 import CodeHunk


def worth_undoing(change: JobChange) -> list[CodeHunk]:
    found = (hunk for file in change.files if is_testable(file.path) for hunk, _ in _undoings(change, file))
    return list(itertools.islice(found, limits.PROOF_HUNKS))


def undone(change: JobChange, wanted: CodeHunk) -> dict[str, Entry | bytes]:
    files = (file for file in change.files if readable(file.path) == wanted.path)
    return {file.path: content for file in files for hunk, content in _undoings(change, file) if hunk == wanted}


def _undoings(change: JobChange, file: ChangedFile) -> Iterator[tuple[CodeHunk, Entry | bytes]]:
    """Each hunk, and what the file would be without it."""
    if file.role is not Role.CODE or not file.changes_code:
        return
    path, lines = readable(file.path), io.BytesIO(file.new.text).readlines()
    is_edited = file.is_readable and file.old_entry.exists and file.new_entry.exists
    undoing = hunks_between(change.git, file.new_entry.object_id, file.old_entry.object_id) if is_edited else None
    if not undoing:
        yield CodeHunk(path=path, line=1, line_count=len(lines)), file.old_entry
        return
    meaning = file.new.meaning()
    for start, end, old_lines in undoing:
        without = Source(file.path, b"".join([*lines[:start], *old_lines, *lines[end:]]))
        breaks_syntax = without.language and without.root.has_error and not file.new.root.has_error
        if not breaks_syntax and without.meaning() != meaning:
            yield CodeHunk(path=path, line=start + 1, line_count=end - start), without.text
