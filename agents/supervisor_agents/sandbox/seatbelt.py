"""A sandbox's plan as settings for `srt`, which drives Seatbelt on macOS.

Seatbelt can forbid a path, and cannot put one folder in the place of another. So the real place is forbidden, and
whatever leads there is changed: HOME and the other variables name the private folders, links in those lead to what is
shown, and a `git` at the front of PATH picks the repository's stand-in.
"""

import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from supervisor_agents.files.removing import remove_path
from supervisor_agents.sandbox.plan import Plan
from supervisor_agents.sandbox.private_folders import clear_the_way, copy_layers
from supervisor_agents.sandbox.view import Kind, Mount, View
from supervisor_proto.runtime.errors import EngineNotReady

# It follows any -C at the start, and looks upwards for the checkout as Git would.
_GIT = """#!/bin/sh
while [ "$1" = -C ]; do cd "$2" || exit 128; shift 2; done
top=$(pwd -P)
while [ -z "$GIT_DIR" ] && [ "$1" != init ] && [ "$1" != clone ] && [ -n "$top" ]; do
    case $top in
{cases}
    esac
    [ -e "$top/.git" ] && break
    top=${{top%/*}}
done
exec {git} -c diff.ignoreSubmodules=dirty "$@"
"""
_CASE = '        {checkout}) export GIT_DIR={stand_in} GIT_WORK_TREE="$top" ;;'


def not_installed() -> EngineNotReady:
    return EngineNotReady(
        "--sandbox needs `srt` on macOS, and it is not on PATH. Install it: "
        "`npm install -g @anthropic-ai/sandbox-runtime@0.0.78`.",
        field="sandbox",
    )


def lay_out(plan: Plan) -> dict[str, str]:
    """Fill the private folders, and return the variables that lead to them."""
    view = plan.view
    for mount in view.mounts():
        clear_the_way(view, mount)
        if mount.kind is Kind.LAYERED:
            copy_layers(mount)
        place = _moved(view, mount.path.parent) / mount.path.name
        if place != mount.path and mount.kind is not Kind.HIDDEN and not _is_inside_a_copy(view, mount):
            place.parent.mkdir(parents=True, exist_ok=True)
            remove_path(place)
            place.symlink_to(mount.source)
    for stand_in in plan.stand_ins:
        stand_in.borrow_objects_in_place()
    variables = {name: _with_paths_moved(view, value) for name, value in plan.variables.items()}
    return variables | {"PATH": os.pathsep.join([str(_write_git(plan)), variables["PATH"]])}


def settings(plan: Plan, proxy_port: int) -> dict[str, Any]:
    mounts = plan.view.mounts()
    shown = [mount for mount in mounts if mount.kind not in (Kind.HIDDEN, Kind.LINK)]
    writable = [str(mount.source) for mount in shown if mount.kind is not Kind.READ]
    replaced = [mount for mount in shown if mount.source != mount.path and not plan.view.is_visible(mount.path)]
    hidden = [mount.path for mount in mounts if mount in replaced or mount.kind is Kind.HIDDEN]
    git_dirs = [str(stand_in.checkout / ".git") for stand_in in plan.stand_ins]
    return {
        "filesystem": {
            "denyRead": [str(path) for path in hidden if path.exists() and not _is_git_file(path)],
            "allowRead": [*(str(mount.source) for mount in shown), str(_programs(plan))],
            "allowWrite": writable,
            "denyWrite": git_dirs,
        },
        # Every connection goes to our proxy, which has the list of hosts. Tests and agents must be able to listen.
        "network": {"allowedDomains": [], "deniedDomains": [], "httpProxyPort": proxy_port, "allowLocalBinding": True},
        "allowPty": True,
    }


def _moved(view: View, path: Path) -> Path:
    """Where a path of the plan really is."""
    holder = view.holder_of(Path(os.path.realpath(path)))
    if not holder or holder.kind in (Kind.HIDDEN, Kind.LINK):
        return path
    return holder.source / Path(os.path.realpath(path)).relative_to(holder.path)


def _is_inside_a_copy(view: View, mount: Mount) -> bool:
    holder = view.holder_of(mount.path.parent)
    return bool(holder and holder.path in holder.layers)


def _is_git_file(path: Path) -> bool:
    return path.name == ".git" and path.is_file()


def _with_paths_moved(view: View, value: str) -> str:
    parts = value.split(os.pathsep)
    return os.pathsep.join(
        str(_moved(view, Path(part))) if os.path.isabs(part) and "//" not in part else part for part in parts
    )


def _programs(plan: Plan) -> Path:
    return plan.folders.temporary / "bin"


def _write_git(plan: Plan) -> Path:
    cases = [
        _CASE.format(checkout=shlex.quote(str(each.checkout)), stand_in=shlex.quote(str(each.path)))
        for each in plan.stand_ins
    ]
    git = shutil.which("git", path=plan.trusted_path) or "/usr/bin/git"
    script = _programs(plan) / "git"
    script.parent.mkdir(exist_ok=True)
    script.write_text(_GIT.format(cases="\n".join(cases), git=shlex.quote(git)))
    script.chmod(0o755)
    return script.parent
