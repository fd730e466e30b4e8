"""Getting a sandbox's private folders ready. A job has written in them before, so no link there is followed."""

import os
import shutil
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.sandbox.view import Kind, Mount, View


def copy_layers(mount: Mount) -> None:
    """Once for each source, which keeps what it has."""
    copied = mount.source.with_name(f"{mount.source.name}.has-layers")
    if not copied.exists():
        for layer in reversed(mount.layers):
            _copy_missing(layer, mount.source)
        copied.touch()


def clear_the_way(view: View, mount: Mount) -> None:
    """In a private folder, a job may have left a link where a mount goes, which would lead that outside."""
    holder = view.holder_of(mount.path.parent)
    if not holder or holder.kind not in (Kind.WRITE, Kind.LAYERED) or view.is_visible(mount.path.parent):
        return
    names = mount.path.relative_to(holder.path).parts
    is_folder = mount.kind is not Kind.LINK and (mount.kind is Kind.LAYERED or mount.source.is_dir())
    for step in [holder.source, *holder.layers]:
        for depth, name in enumerate(names, start=1):
            step /= name
            must_be_folder = is_folder or depth < len(names)
            if step.is_symlink() or (os.path.lexists(step) and step.is_dir() != must_be_folder):
                remove_path(step)


def _copy_missing(source: Path, destination: Path) -> None:
    """Follows no link on either side."""
    destination.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        copy = destination / entry.name
        is_folder = entry.is_dir() and not entry.is_symlink()
        if is_folder and not copy.is_symlink() and not copy.is_file():
            _copy_missing(entry, copy)
        elif not os.path.lexists(copy) and (entry.is_symlink() or entry.is_file()):
            shutil.copy2(entry, copy, follow_symlinks=False)
