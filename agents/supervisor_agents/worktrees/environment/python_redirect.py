"""Makes a Python import from a job's worktree what it would have imported from the user's checkout.

The supervisor does not import this. A copy runs as each of a job's Pythons starts, whatever its version, so it uses
only what Python has loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def redirect(checkout: str, worktree: str) -> None:
    """Calling it again is harmless, and moves whatever has been added since."""
    all_worktrees = os.path.join(os.path.dirname(worktree), "")

    def moved(path: str) -> str:
        real = os.path.join(os.path.realpath(path), "")
        # A strict editable install is a folder of links to the source's files.
        if "__editable__." in real and os.path.isdir(real):
            real = _source_of_links(real) or real
        is_installed = "site-packages" in real or real.startswith(os.path.join(os.path.realpath(sys.base_prefix), ""))
        is_ours = real.startswith((os.path.join(worktree, ""), os.path.dirname(os.path.realpath(__file__))))
        if not os.path.isabs(path) or is_installed or is_ours:
            return path
        # Another job's set-up may have installed its own worktree, in a Python that jobs share.
        if real.startswith(all_worktrees):
            return os.path.normpath(os.path.join(worktree, real[len(all_worktrees) :].partition(os.sep)[2]))
        if real.startswith(os.path.join(checkout, "")):
            return os.path.normpath(worktree + real[len(checkout) :])
        return path

    sys.path[:] = map(moved, sys.path)
    # Some editable installs add a finder with a table of paths, and leave sys.path alone.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable___"):
            _move_values(getattr(module, "MAPPING", {}), moved)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)
    for finder in sys.meta_path:
        _move_values(getattr(finder, "_redirections", {}), moved)


def run_next_sitecustomize() -> None:
    """Ours hides any other, such as Debian's."""
    here = os.path.dirname(os.path.abspath(__file__))
    ours, whole_path = sys.modules.pop("sitecustomize"), sys.path[:]
    sys.path[:] = [each for each in whole_path if os.path.abspath(each) != here]
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours
    sys.path.append(here)


def _source_of_links(folder: str) -> str:
    for parent, _, names in os.walk(folder):
        for link in (os.path.join(parent, name) for name in names):
            inside, source = link[len(folder) :], os.path.realpath(link)
            if os.path.islink(link) and source.endswith(inside):
                return source[: -len(inside)]
    return ""


def _move_values(table: "dict[str, str]", moved: "Callable[[str], str]") -> None:
    for key, path in table.items():
        table[key] = moved(path)
