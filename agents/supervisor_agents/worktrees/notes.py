"""What the tool host remembers about a worktree between calls. It is one file in the job's scratch folder."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from supervisor_agents.git.trees import Change, Entry
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.worktrees_pb2 import ACTOR_UNSPECIFIED, Actor

_FILE = "notes.json"


@dataclass
class Notes:
    """Paths are from the top of the worktree, inside submodules too."""

    # Who has been at work since the last commit. `step_began_ns` is zero between steps.
    actor: Actor.ValueType = ACTOR_UNSPECIFIED
    step_began_ns: int = 0
    # The user's stash as the step began, newest first: each entry's commit and message.
    stash: list[list[str]] = field(default_factory=list)

    # Tracked files that someone other than the agent changed: from what, and to what.
    withheld: dict[str, Change] = field(default_factory=dict)
    # The paths that differed from the base at the last look: as they were committed, and as they were on disk.
    last_seen: dict[str, Change] = field(default_factory=dict)
    # Where we last put each submodule's HEAD, to tell whether the agent has moved it.
    submodule_heads: dict[str, str] = field(default_factory=dict)

    # Files that were copied in, or left by the set-up or the check, with their fingerprints. None is ever committed.
    generated: dict[str, str] = field(default_factory=dict)
    # Those of them that were copied in from the user's checkout.
    copies: list[str] = field(default_factory=list)
    # The agent's files that no commit holds, with their fingerprints.
    strays: dict[str, str] = field(default_factory=dict)
    # Other files that may be the only copy: installed ones that the agent edited, and withheld ones that a person may
    # have edited after a crash.
    patched: list[str] = field(default_factory=list)

    # Conflicts that we handed to the agent, which may have no means to tell Git that they are resolved.
    # Each has the size and time that Git left the file with.
    conflicts: dict[str, str] = field(default_factory=dict)
    # Commits that HEAD moved away from, and that have been dealt with.
    examined: list[str] = field(default_factory=list)
    # Sentences for the job's report, about things that happened once and cannot be seen again.
    remarks: list[str] = field(default_factory=list)
    # For a job in place: the Git operation, such as a rebase, that the user had half done when it began.
    half_done_before: str = ""
    is_being_removed: bool = False
    is_from_first_release: bool = False

    @classmethod
    def load(cls, scratch: Path) -> "Notes":
        if not (scratch / _FILE).exists():
            return cls()
        stored = json.loads((scratch / _FILE).read_text())
        for name in ("withheld", "last_seen"):
            stored[name] = {path: Change(Entry(*old), Entry(*new)) for path, (old, new) in stored[name].items()}
        return cls(**stored)

    def save(self, scratch: Path) -> None:
        replace_file(scratch / _FILE, json.dumps(vars(self)))

    def remark(self, sentence: str) -> None:
        if sentence not in self.remarks:
            self.remarks.append(sentence)


def lists_of_first_release(scratch: Path) -> dict[str, set[str]] | None:
    """Version 0.1.0 kept an index here, and a file for each list of paths. None if this folder is not from then."""
    if (scratch / _FILE).exists() or not (scratch / "index").exists():
        return None
    lists = {}
    for name in ("left-out", "generated", "copies", "conflicts"):
        listed = (scratch / name).read_bytes() if (scratch / name).exists() else b""
        lists[name] = set(os.fsdecode(listed).split("\0")[:-1])
    return lists
