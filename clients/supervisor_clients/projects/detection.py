"""Choosing a recipe for a project. Python and JavaScript have files of their own."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath

from supervisor_clients.projects import javascript, python
from supervisor_clients.projects.files import ProjectFiles
from supervisor_clients.projects.recipe import Recipe


def _cargo(files: ProjectFiles) -> Recipe | None:
    if not files.has("Cargo.toml"):
        return None
    workspace = " --workspace" if "workspace" in files.toml("Cargo.toml") else ""
    return Recipe("cargo", "cargo fetch", f"cargo test{workspace}")


def _go(files: ProjectFiles) -> Recipe | None:
    return Recipe("go", "go mod download", "go test ./...") if files.has("go.mod") else None


def _make(files: ProjectFiles) -> Recipe | None:
    makefile = next(filter(None, map(files.text, ("GNUmakefile", "makefile", "Makefile"))), "")
    targets = " ".join(re.findall(r"^(\w[\w ./-]*):(?!:?=)", makefile, re.MULTILINE)).split()
    target = next((each for each in ("test", "tests", "check") if each in targets), None)
    return Recipe("make", "", f"make {target}") if target else None


# Each with the endings of its source files.
_ECOSYSTEMS: dict[Callable[[ProjectFiles], Recipe | None], list[str]] = {
    python.recipe: [".py"],
    javascript.recipe: [".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".vue", ".svelte"],
    _cargo: [".rs"],
    _go: [".go"],
    _make: [".c", ".cc", ".cpp"],
}


def recipes(files: ProjectFiles) -> list[Recipe]:
    """The likeliest first: one with a check, and then the language with the most files."""
    endings = Counter(PurePosixPath(path).suffix for path in files.paths)
    by_size = sorted(_ECOSYSTEMS, key=lambda each: -sum(endings[ending] for ending in _ECOSYSTEMS[each]))
    found = [recipe for each in by_size if (recipe := each(files))]
    ranked = sorted(found, key=lambda recipe: not recipe.check)
    installer = next((each for each in found if not each.check), None)
    if installer and ranked[0].tool == "make":
        # The Makefile may count on packages that it does not install.
        ranked[0] = installer._replace(tool="make", check=installer.activation + ranked[0].check)
    return ranked


def report_named_in(check: str) -> str:
    """The JUnit report that a person's own check asks its runner for, if that is inside the project."""
    found = re.search(r"--(?:junit-?xml|junitfile|outputFile\.junit)[= ]['\"]?([\w.][\w./-]*)(?:['\"\s;]|$)", check)
    return found[1] if found else ""
