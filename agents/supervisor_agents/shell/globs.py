"""The arguments that a program would be given, once the shell has expanded braces and globs.

Shells and locales differ in what a glob matches, so this finds all that any of them might: it ignores case, takes `?`
and `[...]` for `*`, and lets `**` descend. A name that is found needlessly can only cause a refusal.
"""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell.scope import Scope
from supervisor_agents.shell.words import Word, expand_braces
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line

_WILDCARD = re.compile(r"\[.*\]|[*?]", re.DOTALL)


class GlobMatch(str):
    """A path that a glob may give. How many there will be is uncertain, so it can only be one of a list of paths."""


def arguments_of(scope: Scope, words: Sequence[Word]) -> list[str]:
    return [argument for word in words for each in expand_braces(word) for argument in _expand(scope, each)]


def check_is_literal(argument: str) -> None:
    if isinstance(argument, GlobMatch):
        raise ToolError(f"The shell may replace {one_line(argument)} with the names of files. Quote it.")


def _expand(scope: Scope, word: Word) -> Sequence[str]:
    paths = _matches(scope, word) if _WILDCARD.search(word.unquoted) else []
    if not paths:
        return [word.text]
    # The word itself is passed on if the real shell, being stricter, finds nothing.
    paths = [word.text, *paths]
    if like_option := next((path for path in paths if path.startswith("-")), None):
        raise ToolError(f"{one_line(word.text)} may give {one_line(like_option)}, which would pass for an option.")
    return [GlobMatch(path) for path in paths]


def _matches(scope: Scope, word: Word) -> list[str]:
    # Each is empty or ends with a slash, until the last name is added.
    paths, start = [""], 0
    for name in word.text.split("/"):
        part = word[start : start + len(name)]
        start += len(name) + 1
        slash = "/" if start <= len(word.text) else ""
        if _WILDCARD.search(part.unquoted):
            paths = _within_limit(found for folder in paths for found in _inside(scope, folder, part, slash))
        else:
            paths = [folder + name + slash for folder in paths]
    return [path for path in paths if path and os.path.lexists(scope.absolute(path))]


def _inside(scope: Scope, folder: str, part: Word, slash: str) -> Iterator[str]:
    if part.unquoted == "***":
        raise ToolError("In some shells *** follows links out of the repository.")
    pattern = _widest_pattern(part)
    # Older shells let `.*` match `..`.
    for name in [".", "..", *_names(scope, folder)]:
        is_hidden = name.startswith(".") and not pattern.startswith(".")
        if is_hidden or not fnmatch.fnmatchcase(name.lower(), pattern):
            continue
        path = scope.absolute(folder + name)
        if not slash or os.path.isdir(path):
            yield folder + name + slash
        if part.unquoted == "**" and os.path.isdir(path) and not os.path.islink(path):
            yield from _inside(scope, f"{folder}{name}/", part, slash)
    if part.unquoted == "**" and slash:
        yield folder


def _names(scope: Scope, folder: str) -> list[str]:
    scope.seconds_left()
    if not os.path.isdir(scope.absolute(folder)):
        return []
    return sorted(os.listdir(scope.check_name(folder)))


def _widest_pattern(part: Word) -> str:
    """A pattern for fnmatch, in lower case, that matches whatever `part` could."""
    pattern, position = "", 0
    for wildcard in _WILDCARD.finditer(part.unquoted):
        pattern += part.text[position : wildcard.start()] + "*"
        position = wildcard.end()
    return (pattern + part.text[position:]).replace("[", "?").lower()


def _within_limit(paths: Iterator[str]) -> list[str]:
    found: dict[str, None] = {}
    for path in paths:
        found[path] = None
        if len(found) > limits.GLOB_PATHS:
            raise ToolError(f"A glob in it matches more than {limits.GLOB_PATHS:,} paths. Narrow it.")
    return list(found)
