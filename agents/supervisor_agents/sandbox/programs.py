"""Finding what the programs on the user's PATH need in order to run, wherever they are installed.

The folders of PATH are not enough. They hold links and shims, and a program loads libraries from beside its folder. Nor
can the folder above always be shown: above ~/bin is the home, and above ~/.cargo/bin is a registry's token.
"""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_PROGRAM_FOLDERS = {"bin", "sbin", "shims", "condabin"}
# A folder that has one of these beside its programs is an installation, and not someone's files.
_SIGNS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "libexec", "versions", "installs", "tools/image", "pkg/tool")
_OF_THE_SYSTEM = {"/bin", "/sbin", "/usr/bin", "/usr/sbin"}
# In the home folder. Version managers read these, though nothing on PATH leads to them.
_OF_VERSION_MANAGERS = (
    *(".rustup", ".asdf", ".nvm", ".tool-versions", ".python-version", ".nvmrc", ".ruby-version"),
    *(".sdkman/candidates", ".local/lib"),
)
# The same, in a folder that a variable can move.
_IN_BASE_FOLDERS = (("XDG_DATA_HOME", ".local/share", "uv/python"), ("XDG_CONFIG_HOME", ".config", "mise"))
_NAMES_PATHS = re.compile(
    r"(PYTHON|NODE_|LD_LIBRARY_|PKG_CONFIG_|GEM_)PATH|(JAVA|RUSTUP|GEM|VOLTA|ANDROID)_HOME|(GO|PYENV_|RBENV_)ROOT"
    r"|NVM_DIR|ASDF_(DATA_)?DIR|MISE_DATA_DIR|VIRTUAL_ENV|CONDA_PREFIX|UV_PYTHON_INSTALL_DIR"
    r"|(PIP|UV)_(FIND_LINKS|CONSTRAINT)|SSL_CERT_(FILE|DIR)|\w+_(CA_BUNDLE|CA_CERTS|CAINFO)|PIP_CERT"
)
_FIRST_LINE_BYTES = 512
_MOST_HOPS = 10


def paths_for(variables: Mapping[str, str], home: Path) -> Iterator[Path]:
    """The files and folders to show. Some may not exist."""
    for folder in folders_on_path(variables):
        yield from (installation_of(folder, home), folder)
        if str(folder) not in _OF_THE_SYSTEM:
            with suppress(OSError):
                yield from _reached_from(folder, home, folder.stat().st_mtime_ns)
    yield from (home / name for name in _OF_VERSION_MANAGERS)
    yield from (home / (variables.get(variable) or usual) / name for variable, usual, name in _IN_BASE_FOLDERS)
    for name in filter(_NAMES_PATHS.fullmatch, variables):
        yield from (Path(each) for each in variables[name].split(os.pathsep) if os.path.isabs(each))


def folders_on_path(variables: Mapping[str, str]) -> list[Path]:
    named = variables.get("PATH", os.defpath).split(os.pathsep)
    return [Path(each) for each in dict.fromkeys(named) if os.path.isabs(each)]


def paths_for_program(program: Path, home: Path) -> Iterator[Path]:
    """The installation of each link on the way to it, and of its interpreter."""
    for _ in range(_MOST_HOPS):
        holder = installation_of(program.parent, home)
        # Directly in the home folder, as ~/Downloads is, a folder is too likely to hold other things.
        is_personal = holder == program.parent and holder.name not in _PROGRAM_FOLDERS and home == holder.parent
        yield from [program] if is_personal or (holder / ".git").exists() else [holder, program]
        if program.is_symlink():
            program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
        elif interpreter := _interpreter_of(program):
            program = interpreter
        else:
            return


def installation_of(folder: Path, home: Path) -> Path:
    """The folder that holds all that the programs in this one load."""
    if "node_modules" in folder.parts:
        return Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or prefix in (home, home / ".local"):
        return folder
    has_libraries = any(os.path.isdir(prefix / name) for name in ("lib", "lib64", "share"))
    has_libraries &= not os.path.exists(prefix / ".git")
    return (
        prefix if has_libraries or any(os.path.exists(prefix / each) for each in _SIGNS_OF_AN_INSTALLATION) else folder
    )


@functools.lru_cache(maxsize=128)
def _reached_from(folder: Path, home: Path, _changed_ns: int) -> list[Path]:
    """Cached until the folder changes, since every program in it is opened."""
    found: dict[Path, None] = {}
    for program in folder.iterdir():
        with suppress(OSError):
            if program.is_file() and os.access(program, os.X_OK):
                found |= dict.fromkeys(paths_for_program(program, home))
    # Most are single programs in a folder that is listed too.
    return [path for path in found if not any(parent in found for parent in path.parents)]


def _interpreter_of(script: Path) -> Path | None:
    try:
        with script.open("rb") as file:
            named = re.match(rb"#!\s*(/[^\s\0]+)", file.read(_FIRST_LINE_BYTES))
    except OSError:
        return None
    return Path(os.fsdecode(named[1])) if named else None
