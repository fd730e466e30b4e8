"""The files that a sandbox sees: the whole system, read-only, with mounts laid over it. A deeper mount wins."""

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_MOST_LINKS = 40


class Kind(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    # Writes go to the source. What that lacks is read from the layers under it.
    LAYERED = enum.auto()
    # An empty folder, or for a file, an empty file.
    HIDDEN = enum.auto()
    # A symbolic link to the source.
    LINK = enum.auto()


@dataclass(frozen=True)
class Mount:
    kind: Kind
    path: Path
    source: Path
    # Lowest first.
    layers: Sequence[Path] = ()


class View:
    def __init__(self) -> None:
        # By the parts of its path, which are much quicker to slice than a path is.
        self._mounts: dict[tuple[str, ...], Mount] = {}
        # These are folders inside, even where they are links outside.
        self.own_folders: set[Path] = set()

    def mounts(self) -> list[Mount]:
        """Each comes after those that it lies in."""
        # In a real folder, a mount on a file that does not exist would fail, or leave that file behind.
        possible = [
            mount
            for mount in self._mounts.values()
            if not self.is_visible(mount.path.parent) or (mount.kind is not Kind.LINK and os.path.exists(mount.path))
        ]
        return sorted(possible, key=lambda mount: len(mount.path.parts))

    def add(self, kind: Kind, path: Path, source: Path | None = None, layers: Sequence[Path] = ()) -> None:
        """`path` must have no link in it. The source is the same path outside, unless another is given."""
        self._mounts[path.parts] = Mount(kind, path, source or path, layers)

    def show(self, path: Path) -> None:
        """Let it read a path, by that name. Nothing happens if there is no such file, or it is there already."""
        if os.path.exists(path) and not self.is_visible(real := self.follow(path)):
            self.add(Kind.READ, real)

    def hide(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if self.is_visible(real) and os.path.exists(real):
            self.add(Kind.HIDDEN, real)

    def follow(self, path: Path) -> Path:
        """The real path. Each link on the way to it is made to exist inside too."""
        real, rest, links = Path("/"), list(path.parts[1:]), 0
        while rest and links < _MOST_LINKS:
            name = rest.pop(0)
            step = real.parent if name == ".." else real / name
            if not os.path.islink(step) or step in self.own_folders:
                real = step
                continue
            target, links = step.readlink(), links + 1
            if not self.is_visible(step) and step.parts not in self._mounts:
                self.add(Kind.LINK, step, target)
            real, rest = Path("/"), [*(real / target).parts[1:], *rest]
        return real

    def holder_of(self, path: Path) -> Mount | None:
        """The deepest mount at or above a path."""
        prefixes = (path.parts[:length] for length in range(len(path.parts), 0, -1))
        return next((self._mounts[each] for each in prefixes if each in self._mounts), None)

    def is_visible(self, path: Path) -> bool:
        """Whether the file at this path inside is the one at this path outside."""
        holder = self.holder_of(path)
        if holder and holder.kind is Kind.LAYERED:
            return holder.path in holder.layers
        return not holder or (holder.kind in (Kind.READ, Kind.WRITE) and holder.source == holder.path)

    def has_mount_in(self, folder: Path) -> bool:
        return any(parts[: len(folder.parts)] == folder.parts for parts in self._mounts)
