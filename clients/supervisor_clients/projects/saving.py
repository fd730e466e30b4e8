"""Writing a project's table into the config file, and leaving every other line as it is."""

import fcntl
import os
import tomllib
from collections.abc import Collection, Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from supervisor_clients.settings.config_file import folder_named
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.files import replace_file

_BOM = "\ufeff"


def save_project(path: Path, folder: Path, changed: dict[str, Any], removed: Collection[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.parent):
        try:
            saved = path.read_bytes().decode() if path.exists() else ""
            has_crlf = "\r\n" in saved and saved.count("\r\n") == saved.count("\n")
            text = saved.removeprefix(_BOM)
            text = _edited(text.replace("\r\n", "\n") if has_crlf else text, folder, changed, removed)
            tomllib.loads(text)
        except (TOMLKitError, ValueError) as error:
            raise InvalidArgument(
                f"{path} was left as it is, since it could not be edited ({error}). Add this by hand:\n"
                + _new_table("projects", folder, changed)
            ) from None
        text = (_BOM if saved.startswith(_BOM) else "") + (text.replace("\n", "\r\n") if has_crlf else text)
        if text != saved:
            replace_file(path, text)


def _edited(text: str, folder: Path, changed: dict[str, Any], removed: Collection[str]) -> str:
    document = tomlkit.parse(text)
    heading = _as_written("projects", document)
    projects = document.get(heading, {})
    key = next((each for each in projects if folder_named(each) == folder), None)
    if key is None:
        # At the very end. Among the other tables it could part one from the comment above it.
        gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        return text + gap + _new_table(heading, folder, changed)
    table = projects[key]
    with _above_trailing_comments(table):
        for name in removed:
            table.pop(_as_written(name, table), None)
        for name, value in changed.items():
            table[_as_written(name, table)] = value
    return tomlkit.dumps(document)


def _new_table(heading: str, folder: Path, keys: dict[str, Any]) -> str:
    return tomlkit.dumps({heading: {str(folder): keys}})


def _as_written(key: str, table: MutableMapping[str, Any]) -> str:
    return next((each for each in table if each.lower().replace("_", "-") == key), key)


@contextmanager
def _above_trailing_comments(table: object) -> Iterator[None]:
    """The comment above the next table is parsed as the end of this one, and a new key would come after it."""
    body = table.value.body if isinstance(table, Table) else []
    trailing = []
    while body and body[-1][0] is None:
        trailing.append(body.pop())
    yield
    body.extend(reversed(trailing))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two `init`s at once must not lose one another's table."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
