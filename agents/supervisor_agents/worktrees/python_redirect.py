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

    def moved(path: str) -> str:
        real = os.path.join(os.path.realpath(path), "")
        is_installed = "site-packages" in real or real.startswith(os.path.join(os.path.realpath(sys.base_prefix), ""))
        # The supervisor's state, with every worktree, may itself be inside the checkout.
        is_ours = real.startswith((os.path.join(worktree, ""), os.path.dirname(os.path.realpath(__file__))))
        if not os.path.isabs(path) or is_installed or is_ours or not real.startswith(os.path.join(checkout, "")):
            return path
        return os.path.normpath(worktree + real[len(checkout) :])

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


def _move_values(table: "dict[str, str]", moved: "Callable[[str], str]") -> None:
    for key, path in table.items():
        table[key] = moved(path)
