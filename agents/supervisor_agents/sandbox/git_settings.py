"""The user's Git settings that a sandbox gets. They are chosen by name, so no login, remote or hook is among them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from supervisor_agents.git.runner import Git

Settings = Mapping[str, str]

_OF_THE_USER = re.compile(
    r"user\.(name|email)|init\.defaultbranch|core\.(excludesfile|attributesfile|whitespace|quotepath)"
    r"|filter\..*|merge\.(conflictstyle|.*\.driver)|diff\.(algorithm|renames)|pull\.rebase"
)
_OF_THE_FILES = re.compile(
    r"core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|sparsecheckout(cone)?)|index\.sparse"
    r"|submodule\..*\.active"
)
_UNLESS_SET = {"user.name": "Agent Supervisor", "user.email": "agent-supervisor@localhost"}
# Packing its objects would only copy the user's.
_ALWAYS = {"gc.auto": "0", "maintenance.auto": "false"}


def read(git: Git) -> Settings:
    records = git.text_or_empty("config", "--list", "-z").split("\0")[:-1]
    # A key with no value is true.
    return {key: value if has_value else "true" for key, has_value, value in (each.partition("\n") for each in records)}


def of_the_user(settings: Settings) -> str:
    """A file for every repository in the sandbox."""
    return _as_file(_UNLESS_SET | {key: value for key, value in settings.items() if _OF_THE_USER.fullmatch(key)})


def of_the_repository(settings: Settings) -> str:
    """A file that names no program, so it is safe to use outside too."""
    hash_name = settings.get("extensions.objectformat", "sha1")
    layout = {"core.repositoryformatversion": "0", "core.bare": "false", "core.logallrefupdates": "true"}
    if hash_name != "sha1":
        layout |= {"core.repositoryformatversion": "1", "extensions.objectformat": hash_name}
    return _as_file(layout | _ALWAYS | {key: value for key, value in settings.items() if _OF_THE_FILES.fullmatch(key)})


def files_named(settings: Settings, config_home: Path, home: Path) -> list[Path]:
    """The user's own lists of ignored files and of attributes."""
    named = [settings.get(key, "") for key in ("core.excludesfile", "core.attributesfile")]
    paths = [home / each.removeprefix("~/") for each in named if each.startswith("~/") or os.path.isabs(each)]
    return [*paths, config_home / "git" / "ignore", config_home / "git" / "attributes"]


def _as_file(settings: Settings) -> str:
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        lines += [f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]", f"{name} = {_quoted(value)}"]
    return "\n".join([*lines, ""])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
