"""Making a job's processes use the worktree's code, though the user's environment points at their own checkout."""

import os
import re
import shutil
from importlib.resources import files
from pathlib import Path

from supervisor_agents.git.runner import REPOSITORY_VARIABLES
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.worktrees_pb2 import BeginStepResponse

# These say where the user or the supervisor is, and not where the code is.
_NEVER_MOVED = re.compile(r"HOME|PWD|OLDPWD|XDG_\w+|GIT_CONFIG\w*|AGENT_S\w+|_")
_PYTHON_PROJECT_FILES = ("pyproject.toml", "setup.py")
_REDIRECT_MODULE = "_agent_supervisor_worktree"


def describe(worktree: Worktree, command: str) -> BeginStepResponse:
    given = variables_of(worktree.workspace.environment)
    variables = {
        name: _in_worktree(worktree, value) for name, value in given.items() if not _NEVER_MOVED.fullmatch(name)
    }
    variables |= _for_python(worktree, variables)
    return BeginStepResponse(
        variables={name: os.fsencode(value) for name, value in variables.items() if value != given.get(name)},
        unset=sorted(REPOSITORY_VARIABLES & given.keys()),
        command=_in_worktree(worktree, command),
    )


def _in_worktree(worktree: Worktree, text: str) -> str:
    """Only paths that Git tracks are moved. The user's virtualenv, say, is in their checkout and nowhere else."""

    def moved(found: re.Match[str]) -> str:
        inside = os.path.normpath(found[1].lstrip("/") or ".")
        is_tracked = inside == "." or worktree.git.succeeds("cat-file", "-e", f"HEAD:{inside}")
        return f"{worktree.folder}{found[1]}" if is_tracked else found[0]

    checkout = re.escape(worktree.place.repository)
    return re.sub(rf"""(?<![\w./-]){checkout}((?:/[^\s:;&|<>()'"]*)?)(?![\w.-])""", moved, text)


def _for_python(worktree: Worktree, variables: dict[str, str]) -> dict[str, str]:
    """An editable install names the user's checkout from inside site-packages, where no variable reaches."""
    folder = worktree.scratch / "python"
    redirect = (
        f"import {_REDIRECT_MODULE} as ours; ours.redirect({worktree.place.repository!a}, {str(worktree.folder)!a})"
    )
    if not (folder / "sitecustomize.py").exists():
        source = files(__package__).joinpath("python_redirect.py").read_text(encoding="utf-8")
        replace_file(folder / f"{_REDIRECT_MODULE}.py", source)
        replace_file(folder / "sitecustomize.py", f"{redirect}\nours.run_next_sitecustomize()\n")
    changed = {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), variables.get("PYTHONPATH")]))}

    users_venv = _active_virtualenv(variables)
    tops = (Path(worktree.place.root), worktree.folder)
    if users_venv and any((top / name).exists() for top in tops for name in _PYTHON_PROJECT_FILES):
        venv = worktree.scratch / "venv"
        if not (venv / "pyvenv.cfg").exists():
            # `python -I` ignores PYTHONPATH, and with it our sitecustomize.
            _make_virtualenv_over(users_venv, venv, at_start=f"sys.path.append({str(folder)!a}); {redirect}")
        changed["PATH"] = os.pathsep.join([str(venv / "bin"), variables["PATH"]])
        if "VIRTUAL_ENV" in variables:
            changed["VIRTUAL_ENV"] = str(venv)
    return changed


def _active_virtualenv(variables: dict[str, str]) -> Path | None:
    python = shutil.which("python", path=variables.get("PATH", ""))
    venv = Path(python).parent.parent if python and os.path.isabs(python) else None
    return venv if venv and (venv / "pyvenv.cfg").is_file() else None


def _make_virtualenv_over(users_venv: Path, venv: Path, at_start: str) -> None:
    """It has all of the user's packages, and takes the job's installs.

    In the user's own, `pip install -e .` would point their checkout, and every other job, at this job's code.
    """
    shutil.rmtree(venv, ignore_errors=True)
    (venv / "bin").mkdir(parents=True)
    for packages in users_venv.glob("lib/*/site-packages"):
        # Python runs this line twice, and pip runs it again to learn which paths to keep out of an isolated build.
        # `known_paths` is the caller's own list of what it has added, so each of them sees the user's paths once.
        add_packages = f"site.addsitedir({str(packages)!a}, locals().get('known_paths'))"
        # The name sorts last, so that what the job installs comes first.
        path_file = venv / packages.relative_to(users_venv) / "~users-packages.pth"
        replace_file(path_file, f"import site, sys; {add_packages}; {at_start}\n")
    for program in (users_venv / "bin").iterdir():
        _copy_program(program, venv / "bin" / program.name, os.fsencode(users_venv), os.fsencode(venv))
    shutil.copy(users_venv / "pyvenv.cfg", venv)


def _copy_program(program: Path, copy: Path, users_venv: bytes, venv: bytes) -> None:
    """A script names its virtualenv's Python, and so does `activate`."""
    if program.is_file() and not program.is_symlink():
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!" or program.name.startswith("activate")
        if is_script:
            copy.write_bytes(program.read_bytes().replace(users_venv, venv))
            shutil.copymode(program, copy)
            return
    copy.symlink_to(program.resolve())
