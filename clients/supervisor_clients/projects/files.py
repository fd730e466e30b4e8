"""A project's files as they are committed, which is all that a job's worktree will have."""

import configparser
import json
import os
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor_proto.runtime.errors import BadRoot
from supervisor_proto.runtime.text import one_line


def top_of(folder: Path) -> Path:
    if not folder.is_dir():
        raise BadRoot(f"{folder} is not a folder.")
    if not any(os.path.lexists(each / ".git") for each in (folder, *folder.parents)):
        raise BadRoot(f"{folder} is not in a Git repository. Go to one, or run `git init` and commit.")
    return Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").removesuffix(b"\n")))


class ProjectFiles:
    """Paths are from `folder`. A file that is missing or malformed reads as empty, and the trial shows what follows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            listing = _git(folder, "ls-tree", "-r", "-z", "--name-only", "HEAD")
        except BadRoot:
            raise BadRoot(f"There is no commit yet in {folder}. Jobs start from one, so commit first.") from None
        self.paths = set(map(os.fsdecode, filter(None, listing.split(b"\0"))))

    def has(self, *paths: str) -> bool:
        """Any of them."""
        return not self.paths.isdisjoint(paths)

    def text(self, path: str) -> str:
        content = _git(self._folder, "cat-file", "blob", f"HEAD:./{path}") if self.has(path) else b""
        return content.decode("utf-8-sig", errors="replace")

    def toml(self, path: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            return tomllib.loads(self.text(path))
        return {}

    def json(self, path: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            return table_at(json.loads(self.text(path)))
        return {}

    def ini_section(self, path: str, section: str) -> dict[str, str]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.text(path))
            return dict(parser.items(section))
        return {}


def table_at(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _git(folder: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise BadRoot(f"Git cannot read {folder}: {one_line(done.stderr.decode(errors='replace'), 400)}")
    return done.stdout
