"""Telling a set-up that only installs packages, and so gives the same result whatever the code is."""

import json
import posixpath
import re
from contextlib import suppress

from supervisor_agents.shell.syntax import descendants, parse, text_of
from supervisor_agents.worktrees.worktree import Worktree

_PIP = r"(\S*/)?((python[\d.]* -m )?pip3?|uv pip) install"
_INSTALLS = re.compile(
    rf"({_PIP}|(npm|pnpm|yarn|bun) (ci|install|i)|yarn$|uv (sync|venv)|(poetry|pdm|bundle) install|go mod download"
    r"|cargo fetch|(\S*/)?python[\d.]* -m venv|(source|\.) \S+/activate|cd)( .*)?"
)
# Without -e, pip copies the project's code.
_INSTALLS_A_COPY = re.compile(rf"{_PIP}.* (?<!-e )(?<!--editable )(?<!-r )(?<!-c )['\"]?(\.|\S*/)|.*--no-editable")
_BUILDING_SCRIPTS = {"preinstall", "install", "postinstall", "prepare", "prepublish"}
_LISTS_PACKAGES = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|setup\.(py|cfg)|Cargo\.toml|go\.(mod|sum)|Gemfile|\.npmrc|[^/]*\.lock"
    r"|[^/]*-lock\.\w+|[^/]*(requirements|constraints)[^/]*(/.*)?|patches/.*)$"
    # An editable install compiles these.
    r"|\.(c|cc|cpp|h|hpp|pyx|pxd|f90)$"
)


def only_installs(setup: str, checkout: Worktree) -> bool:
    commands = [text_of(node) for node in descendants(parse(setup)) if node.type == "command"]
    if not all(_INSTALLS.fullmatch(each) and not _INSTALLS_A_COPY.match(each) for each in commands):
        return False
    manifests = [path for path in checkout.git.records("ls-files") if posixpath.basename(path) == "package.json"]
    for path in manifests if re.search("npm|yarn|bun", setup) else []:
        with suppress(OSError, ValueError, AttributeError, TypeError):
            scripts = json.loads((checkout.folder / path).read_bytes()).get("scripts", {})
            if any(name in _BUILDING_SCRIPTS and "husky" not in scripts[name] for name in scripts):
                return False
    return True


def says_what_to_install(setup: str, path: str) -> bool:
    is_built_for_python = path.endswith(".rs") and "cargo" not in setup
    return bool(_LISTS_PACKAGES.search(path)) or is_built_for_python or posixpath.basename(path) in setup
