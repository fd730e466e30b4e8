"""Which jobs have files on a node. Each has a note in its mirror, from before its first file until after its last."""

from pathlib import Path

from supervisor_agents.cluster.transfer.repositories import in_mirror
from supervisor_agents.worktrees import removal
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.worktrees_pb2 import Place

_NOTES = Path(".git", "visitors")


def add(place: Place) -> None:
    replace_file(_note_of(place), place.SerializeToString().hex())


def in_mirrors(mirrors: Path) -> dict[str, Place]:
    notes = mirrors.glob(f"*/{_NOTES}/[!.]*")
    return {note.name: Place.FromString(bytes.fromhex(note.read_text())) for note in notes}


def remove(worktree: Worktree) -> None:
    note, mirror = _note_of(worktree.place), in_mirror(worktree, ())
    if not note.exists():
        return
    # So that a job which starts from this one's work is not sent it again.
    if tip := mirror.commit_of(worktree.branch_ref):
        mirror.output("update-ref", f"refs/held/{tip}", tip)
    removal.remove_all(worktree)
    is_last = list(note.parent.glob("[!.]*")) == [note]
    if is_last and mirror.commit_of("HEAD"):
        # The files that were copied here may hold secrets.
        mirror.output("clean", "--quiet", "--force", "--force", "-d", "-x")
        # Each parcel adds a pack. Git joins them in the background, once there are many.
        mirror.with_config({"gc.auto": "6700"}).run("gc", "--auto", "--quiet")
    note.unlink()


def _note_of(place: Place) -> Path:
    """It is named as the job's scratch folder is, by the job's id."""
    return Path(place.repository) / _NOTES / Path(place.scratch).name
