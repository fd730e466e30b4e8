"""Making a job's processes use the worktree's code, though the user's environment points at their own checkout."""

import os
import re
import shlex
import shutil
import zlib
from importlib.resources import files
from pathlib import Path

from supervisor_agents.files.removing import remove_path
from supervisor_agents.git.runner import REPOSITORY_VARIABLES
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.v1.worktrees_pb2 import BeginStepResponse

# These say where the user or the supervisor is, and not where the code is.
_NEVER_MOVED = re.compile(r"HOME|PWD|OLDPWD|XDG_\w+|GIT_CONFIG\w*|AGENT_S\w+|_")
_REDIRECT_MODULE = "_agent_supervisor_worktree"


def describe(worktree: Worktree, command: str) -> BeginStepResponse:
    given = variables_of(worktree.workspace.environment)
    rewriter = _PathRewriter(worktree, given)
    # A sandbox has to hide it, and Git cannot say which of a repository's checkouts the job came from.
    link = worktree.scratch / "checkout"
    if worktree.is_confined and not link.is_symlink():
        link.symlink_to(worktree.place.repository)
    variables = {name: rewriter.in_text(value) for name, value in given.items() if not _NEVER_MOVED.fullmatch(name)}
    variables["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(rewriter.redirect_folder), variables.get("PYTHONPATH")])
    )
    return BeginStepResponse(
        variables={name: os.fsencode(value) for name, value in variables.items() if value != given.get(name)},
        unset=sorted(REPOSITORY_VARIABLES & given.keys()),
        command=rewriter.in_text(command, is_command=True),
    )


class _PathRewriter:
    """Turns the user's paths into the job's: their checkout into the worktree, and a virtualenv into one of its own."""

    def __init__(self, worktree: Worktree, variables: dict[str, str]) -> None:
        self._worktree, self._home = worktree, variables.get("HOME", "")
        self._checkout, self._active_venv = Path(worktree.place.repository), _active_virtualenv(variables)
        self.redirect_folder = _install_redirect(worktree)

    def in_text(self, text: str, *, is_command: bool = False) -> str:
        tops = [str(top) for top in (self._checkout, self._active_venv) if top]
        spellings = {top: top for top in tops}
        for top in tops if is_command and self._home else []:
            if Path(top).is_relative_to(self._home):
                spellings |= {home + top.removeprefix(self._home): top for home in ("~", "$HOME", "${HOME}")}

        def replacement(found: re.Match[str]) -> str:
            moved = self._moved(Path(os.path.normpath(spellings[found[1]] + found[2])))
            if not moved:
                return found[0]
            ending = "/" if found[0].endswith("/") else ""
            needs_quotes = is_command and not _is_in_quotes(text[: found.start()]) and "*" not in found[2]
            return (shlex.quote(str(moved)) if needs_quotes else str(moved)) + ending

        starts = "|".join(map(re.escape, spellings))
        return re.sub(rf"""(?<![\w./-])({starts})((?:/[^\s:;&|<>()'"]*)?)(?![\w.-])""", replacement, text)

    def _moved(self, path: Path) -> Path | None:
        for folder in (path, *path.parents):
            if (folder / "pyvenv.cfg").is_file():
                return self._own_virtualenv(folder) / path.relative_to(folder)
        if not path.is_relative_to(self._checkout):
            return None
        # What Git does not track, such as a folder of data, is in the user's checkout and nowhere else.
        inside = path.relative_to(self._checkout)
        is_tracked = path == self._checkout or self._worktree.git.succeeds("cat-file", "-e", f"HEAD:{inside}")
        return self._worktree.folder / inside if is_tracked else None

    def _own_virtualenv(self, users_venv: Path) -> Path:
        venv = self._worktree.scratch / f"venv-{zlib.crc32(os.fsencode(users_venv)):08x}"
        if not os.path.lexists(venv / "pyvenv.cfg"):
            # `python -I` ignores PYTHONPATH, and with it our sitecustomize.
            at_start = f"sys.path.append({str(self.redirect_folder)!a}); {_call_to_redirect(self._worktree)}"
            _make_virtualenv_over(users_venv, venv, at_start)
        # A sandbox has to show that one too.
        original = venv.with_name(f"original-of-{venv.name}")
        if not original.is_symlink():
            original.symlink_to(users_venv)
        return venv


def _is_in_quotes(command_so_far: str) -> bool:
    try:
        shlex.split(command_so_far)
    except ValueError:
        return True
    return False


def _install_redirect(worktree: Worktree) -> Path:
    """An editable install names the user's checkout from inside site-packages, where no variable reaches."""
    folder = worktree.scratch / "python"
    if not (folder / "sitecustomize.py").exists():
        source = files(__package__).joinpath("python_redirect.py").read_text(encoding="utf-8")
        replace_file(folder / f"{_REDIRECT_MODULE}.py", source)
        replace_file(folder / "sitecustomize.py", f"{_call_to_redirect(worktree)}\nours.run_next_sitecustomize()\n")
    return folder


def _call_to_redirect(worktree: Worktree) -> str:
    return f"import {_REDIRECT_MODULE} as ours; ours.redirect({worktree.place.repository!a}, {str(worktree.folder)!a})"


def _active_virtualenv(variables: dict[str, str]) -> Path | None:
    python = shutil.which("python", path=variables.get("PATH", ""))
    venv = Path(python).parent.parent if python and os.path.isabs(python) else None
    return venv if venv and (venv / "pyvenv.cfg").is_file() else None


def _make_virtualenv_over(users_venv: Path, venv: Path, at_start: str) -> None:
    """It has all of the user's packages, and takes the job's installs.

    In the user's own, `pip install -e .` would point their checkout, and every other job, at this job's code.
    """
    remove_path(venv)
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
