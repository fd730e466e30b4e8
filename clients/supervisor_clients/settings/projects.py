"""What a project's table in the config file gives to a job."""

import os
import shlex
from pathlib import Path

from supervisor_clients.settings.config_file import Config, Flags
from supervisor_clients.settings.engine_flags import SANDBOX_ALLOWANCES, engine_of, overlaid

# These describe what the project's check writes, and would be wrong for any other.
OF_THE_CHECK = ("junit", "known_failures")
_OF_A_WORKTREE = ("base", "copy", "candidates", "pr")


def over_project(config: Config, folder: Path, project: Flags, given: Flags) -> Flags:
    """Flags beat their profile, which beats the project, which beats the defaults. An empty list clears one."""
    asked = overlaid(config.profile(given.get("profile")), given)
    under = overlaid(config.defaults, config.with_profile(project))
    has_own_check = asked.get("check", under.get("check")) != under.get("check")
    dropped = [
        *(OF_THE_CHECK if has_own_check else ()),
        *(_OF_A_WORKTREE if asked.get("in_place") else ()),
        *(() if asked.get("sandbox", under.get("sandbox")) else (*SANDBOX_ALLOWANCES, "codex_native")),
        *(("candidates",) if engine_of(asked) else ()),
    ]
    under = {name: value for name, value in under.items() if name not in dropped}

    # The project's commands are written for its folder. A check that is typed elsewhere is written for there.
    projects_root = project.get("root", str(folder))
    root = os.path.realpath(os.path.expanduser(given.get("root") or "."))
    takes_projects_check = "check" in project and not has_own_check
    if takes_projects_check or Path(root) == folder:
        root = projects_root
    else:
        for name in filter(under.get, ("setup", "teardown")):
            under[name] = f"cd {shlex.quote(os.path.relpath(projects_root, root))}\n{under[name]}"

    cleared = {name: value for name, value in given.items() if value == ()}
    return overlaid(under, asked) | cleared | {"root": root, "profile": None}
