"""Folders and files that tools make for themselves. They are nobody's work, whether or not Git ignores them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SURELY_CACHES = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"),
    *(".eslintcache", ".nyc_output", ".DS_Store"),
}
# These can hold work too. Where a repository ignores one, it is taken to be a cache.
_LIKELY_CACHE = re.compile(r"\..*cache|.*\.egg-info|\.turbo|\.gradle")
# An installer writes one of these last.
_INSTALLERS_RECORDS = {
    *("RECORD", "pyvenv.cfg"),
    *(".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"),
}


def is_surely_a_cache(name: str) -> bool:
    return name in _SURELY_CACHES


def has_cache_name(name: str) -> bool:
    return is_surely_a_cache(name) or bool(_LIKELY_CACHE.fullmatch(name))


def is_tagged_cache(folder: Path) -> bool:
    """By the convention that Cargo, pytest and others follow."""
    return os.path.exists(folder / "CACHEDIR.TAG")


def holds_packages(folder: Path) -> bool:
    return folder.name in ("node_modules", ".venv") or os.path.exists(folder / "pyvenv.cfg")


def edited_by_hand(packages: Path, since_ns: int) -> list[Path]:
    """The files among installed packages that were written since then, and after the last install."""
    written = {path: time_ns for path, time_ns in _times(packages) if time_ns >= since_ns}
    installed_ns = max((time_ns for path, time_ns in written.items() if path.name in _INSTALLERS_RECORDS), default=0)
    return [
        path
        for path, time_ns in written.items()
        if time_ns > installed_ns and not path.name.startswith(".") and path.parent != packages / "bin"
    ]


def _times(folder: Path) -> Iterator[tuple[Path, int]]:
    for parent, folders, files in os.walk(folder):
        # Tools keep their caches in hidden folders here, such as .vite. Those of pnpm are the packages themselves.
        folders[:] = [name for name in folders if name == ".pnpm" or not (name[0] == "." or has_cache_name(name))]
        for name in files:
            try:
                yield Path(parent, name), os.lstat(os.path.join(parent, name)).st_mtime_ns
            except OSError:
                continue
