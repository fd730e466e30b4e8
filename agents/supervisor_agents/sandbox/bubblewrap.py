"""A sandbox's view as a command line for bubblewrap, and what to do when that cannot start."""

import os
import tempfile
from pathlib import Path

from supervisor_agents.sandbox.private_folders import clear_the_way, copy_layers
from supervisor_agents.sandbox.view import Kind, View
from supervisor_proto.runtime.errors import EngineNotReady
from supervisor_proto.runtime.text import one_line

# Not --die-with-parent, which means the parent's thread. The first process ends when its socket to us closes.
_ALWAYS = [
    *("--unshare-all", "--unshare-user", "--as-pid-1", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", "/"),
]
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
_SIGNS_OF_A_CONTAINER = ("/.dockerenv", "/run/.containerenv")


def not_installed() -> EngineNotReady:
    return EngineNotReady(
        "--sandbox needs bubblewrap, and `bwrap` is not on PATH. Install it: `sudo apt install bubblewrap`, "
        "or the same with dnf or pacman.",
        field="sandbox",
    )


def arguments(view: View, temporary: Path, *, has_overlays: bool) -> list[str]:
    """It also makes the folders that they name.

    Without overlays, which came with bubblewrap 0.11, layers are copied.
    """
    words, hidden_folders = list(_ALWAYS), []
    for mount in view.mounts():
        clear_the_way(view, mount)
        path, source = str(mount.path), str(mount.source)
        match mount.kind:
            case Kind.READ:
                words += ["--ro-bind", source, path]
            case Kind.WRITE:
                words += ["--bind", source, path]
            case Kind.LINK:
                words += ["--symlink", source, path]
            case Kind.HIDDEN if mount.path.is_dir():
                words += ["--tmpfs", path]
                hidden_folders.append(path)
            case Kind.HIDDEN:
                words += ["--dev-bind", os.devnull, path]
            case Kind.LAYERED if has_overlays:
                mount.source.mkdir(parents=True, exist_ok=True)
                words += [word for layer in mount.layers for word in ("--overlay-src", str(layer))]
                words += ["--overlay", source, tempfile.mkdtemp(dir=temporary), path]
            case Kind.LAYERED:
                copy_layers(mount)
                words += ["--bind", source, path]
    # Or a write there would succeed, and vanish.
    return words + [word for path in hidden_folders for word in ("--remount-ro", path)]


def lacks_overlays(said: str) -> bool:
    return "overlay" in said


def failure(said: str, program: str) -> EngineNotReady:
    """`said` is what bubblewrap printed."""
    is_about_namespaces = any(word in said for word in ("namespace", "RTM_NEWADDR", "uid map", "proc", "slave"))
    fix = _fix_for_namespaces(program) if is_about_namespaces else "Run `agent-supervisor doctor` for more."
    return EngineNotReady(
        f"The sandbox cannot start: {one_line(said, 300) or 'it gave no reason'}. {fix}", field="sandbox"
    )


def _fix_for_namespaces(program: str) -> str:
    if _setting(_APPARMOR_RULE) == "1":
        profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
        return (
            f"AppArmor forbids it. Allow it with: echo '{profile}' | sudo tee /etc/apparmor.d/bwrap && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    for name, wanted in _SWITCHES.items():
        if _setting(Path("/proc/sys", name.replace(".", "/"))) == "0":
            return f"User namespaces are turned off. Turn them on with: sudo sysctl -w {name}={wanted}"
    where = "This is a container" if any(map(os.path.exists, _SIGNS_OF_A_CONTAINER)) else "If this is a container"
    return (
        f"{where}: start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
        "--security-opt systempaths=unconfined`. On Ubuntu 24.04, AppArmor needs a profile for bwrap "
        "(docs/guides/sandbox.md)."
    )


def _setting(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
