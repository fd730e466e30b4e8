"""move_file and delete_file. Each is one system call, so a crash leaves it done wholly or not at all."""

import os
from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.files.allowed import AllowedPaths, ToolError
from supervisor_agents.files.opening import opened_folder
from supervisor_agents.tools import disk
from supervisor_agents.tools.arguments import DeleteFile, MoveFile
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.records_pb2 import Effect, WritePlan


@dataclass(frozen=True)
class Removal:
    """A file leaves its place: for `destination`, or for good if that is empty."""

    name: str
    fingerprint: str
    # Such as "12 bytes", or "a link to README.md".
    description: str
    destination: str = ""

    def plan(self) -> WritePlan:
        return WritePlan(path=self.name, sha256_before=self.fingerprint, destination=self.destination)

    def summary(self) -> str:
        what = f"{self.name} ({self.description})"
        summary = f"Move {what} to {self.destination}" if self.destination else f"Delete {what}"
        # A line break in a name could pass for the end of what is asked.
        return summary.replace("\n", "\\n")


def prepare(allowed: AllowedPaths, call: DeleteFile | MoveFile) -> Removal:
    path = allowed.resolve_itself(call.path)
    name = disk.name_to_record(allowed, path)
    if not os.path.lexists(path):
        raise ToolError(f"{name} does not exist.")
    if _is_folder(path) and isinstance(call, MoveFile):
        raise ToolError(f"{name} is a folder. Move its files one by one.")
    if _is_folder(path) and any(path.iterdir()):
        raise ToolError(f"{name} is a folder that is not empty. Delete its files first.")
    if not path.is_symlink() and not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only.")
    destination = _free_destination(allowed, call) if isinstance(call, MoveFile) else ""
    return Removal(name, disk.fingerprint(path), _describe(path), destination)


def perform(allowed: AllowedPaths, call: DeleteFile | MoveFile, effect: Effect, umask: int) -> str:
    path = allowed.root / effect.write.path
    destination = allowed.root / effect.write.destination if effect.write.destination else None
    with disk.locked(path, destination or path):
        removal = prepare(allowed, call)
        if removal.plan() != effect.write:
            raise ToolError(f"{removal.name} changed after this was planned, so it was left alone. Read it again.")
        crash_point("before_rename")
        with opened_folder(path.parent) as folder:
            if destination:
                with opened_folder(destination.parent, make_with_umask=umask) as new_folder:
                    os.rename(path.name, destination.name, src_dir_fd=folder, dst_dir_fd=new_folder)
                disk.sync_folder(destination.parent)
            elif _is_folder(path):
                os.rmdir(path.name, dir_fd=folder)
            else:
                os.unlink(path.name, dir_fd=folder)
        crash_point("after_rename")
        disk.sync_folder(path.parent)
    return f"Moved {removal.name} to {removal.destination}." if destination else f"Deleted {removal.name}."


def _free_destination(allowed: AllowedPaths, call: MoveFile) -> str:
    path = allowed.resolve_itself(call.destination)
    name = disk.name_to_record(allowed, path)
    if _is_folder(path):
        raise ToolError(f"{name} is a folder. Give the file's whole new path.")
    if os.path.lexists(path):
        raise ToolError(f"{name} already exists, and a move never overwrites. Delete it first.")
    return name


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _describe(path: Path) -> str:
    if path.is_symlink():
        return f"a link to {storable(os.readlink(path))}"
    return "an empty folder" if path.is_dir() else count(path.stat().st_size, "byte")
