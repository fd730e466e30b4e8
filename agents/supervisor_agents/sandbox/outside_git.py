"""Keeping our own Git commands, which run outside the sandbox, from running anything that a job wrote.

The Git runner turns off hooks and the file system monitor. Two ways remain. Git looks inside a repository that is
nested in the worktree, with that one's own config. And a filter or merge driver of the user's may name a script in the
worktree, which the agent can rewrite.
"""

import base64
import os
import re
import shlex
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git import submodules
from supervisor_agents.git.runner import Git, as_variables, settings_in
from supervisor_agents.sandbox import git_settings
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_CHECK
from supervisor_proto.v1.tool_host_pb2 import Workspace

_RUNS_A_COMMAND = re.compile(r"filter\..*\.(clean|smudge|process)|merge\..*\.driver|diff\..*\.(textconv|command)")
# These load no code from the worktree, and need the user's own Git directory.
_SAFE_OUTSIDE = re.compile(r"""["']?(/\S*/)?git[- ](lfs|crypt)["']? [\w %-]*|true|false|cat|""")
# These make Git read another repository, or trust what it has not worked out itself.
_LEADS_ELSEWHERE = ("commondir", "config.worktree", "objects/info", "objects/pack/multi-pack-index", "info/grafts")


def make_inert(git_dir: Path, config: str) -> None:
    """Leave nothing in a Git directory but plain data, and give it this config. Nobody may be writing in it."""
    git_dir.chmod(stat.S_IRWXU)
    for parent, folders, files in os.walk(git_dir):
        for path in (Path(parent, name) for name in [*folders, *files]):
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                path.chmod(stat.S_IRWXU)
            # A lock that is still there was left by a process that we ended.
            elif not stat.S_ISREG(mode) or path.suffix == ".lock":
                path.unlink()
    for name in (*_LEADS_ELSEWHERE, "config"):
        remove_path(git_dir / name)
    for name in ("objects", "info", "logs"):
        if (git_dir / name).is_file():
            (git_dir / name).unlink()
    (git_dir / "config").write_text(config, errors="surrogateescape")


def disarm_nested_repositories(git: Git) -> None:
    """Git enters one only where the index has a submodule. The agent's own config is kept beside ours."""
    pointers = [each.partition("\t")[2] for each in git.records("ls-files", "--stage") if each.startswith("160000")]
    for path in dict.fromkeys(pointers):
        nested = git.folder / path / ".git"
        if inner := submodules.checked_out_at(git, path):
            disarm_nested_repositories(inner)
        elif nested.parent.resolve() != nested.parent:
            continue
        elif nested.is_dir() and not nested.is_symlink():
            if not os.path.lexists(nested / "config.of-the-agent"):
                with suppress(FileNotFoundError):
                    (nested / "config").rename(nested / "config.of-the-agent")
            make_inert(nested, git_settings.of_the_repository({}))
        elif os.path.lexists(nested):
            nested.rename(nested.with_name(f".git-of-the-agent-{uuid.uuid4().hex[:8]}"))


def with_drivers_confined(workspace: Workspace, checkout: Path) -> Workspace:
    """A workspace in which Git starts each filter and driver of that checkout in a sandbox."""
    settings = git_settings.read(Git.of_checkout(workspace, checkout))
    confined = [
        (key, _in_a_sandbox(workspace, command, may_write=key.startswith("merge.")))
        for key, command in settings.items()
        if _RUNS_A_COMMAND.fullmatch(key) and not _SAFE_OUTSIDE.fullmatch(command)
    ]
    if not confined:
        return workspace
    changed = Workspace()
    changed.CopyFrom(workspace)
    variables = as_variables([*settings_in(variables_of(workspace.environment)), *confined])
    changed.environment.variables.update({name: os.fsencode(value) for name, value in variables.items()})
    return changed


def _in_a_sandbox(workspace: Workspace, command: str, *, may_write: bool) -> str:
    """It takes its folder and its environment from Git."""
    template = Workspace(private_paths=workspace.private_paths, confinement=workspace.confinement)
    template.confinement.occupant, template.confinement.is_read_only = OCCUPANT_CHECK, not may_write
    template.confinement.ClearField("proxy_variables")
    encoded = base64.b64encode(template.SerializeToString()).decode()
    starter = shlex.join([sys.executable, "-I", "-m", "supervisor_agents.launch", "--for-git", encoded])
    # Git puts file names into the command, quoted for a shell. A here-document passes them on as they are.
    end = uuid.uuid4().hex
    return f"{starter} /bin/sh -c \"$(cat <<'{end}'\n{command}\n{end}\n)\" sh"
