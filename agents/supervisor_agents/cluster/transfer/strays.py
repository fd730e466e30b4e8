"""Telling whether a stray that comes home would replace a person's edit.

No commit holds a stray, so Git cannot say which side has changed it. Each side notes the digest of the version that it
last received instead. A file at home is safe to replace if the node sent it, or if the node's was made from it.
"""

import hashlib
import json
import os
from pathlib import Path

from supervisor_agents.worktrees import untracked
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.nodes_pb2 import Parcel

_FILE = "received.json"


def last_received(worktree: Worktree) -> dict[str, str]:
    """Digests, by path."""
    noted = worktree.scratch / _FILE
    return json.loads(noted.read_text()) if noted.exists() else {}


def note_received(worktree: Worktree, digests: dict[str, str]) -> None:
    replace_file(worktree.scratch / _FILE, json.dumps(last_received(worktree) | digests))


def digest_of(path: Path) -> str:
    if path.is_symlink():
        return "link " + hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
    if not path.is_file():
        return "not a file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def would_replace_an_edit(worktree: Worktree, file: Parcel.File, *, incoming: str, received: str) -> bool:
    """`incoming` is the digest of the node's version, and `received` that of the one which came home before it."""
    name = os.fsdecode(file.path)
    path = worktree.folder / name
    if not os.path.lexists(path):
        # A file may stand where the node has a folder.
        return any(os.path.lexists(folder) and not folder.is_dir() for folder in path.parents)
    if untracked.is_as_generated(worktree.folder, name, worktree.notes):
        return False
    return digest_of(path) not in (incoming, received, file.last_received)
