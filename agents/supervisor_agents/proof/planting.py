"""Making tests expect the wrong thing, to learn whether a failing test still fails the check.

Code can disarm its tests from inside: it can exit with 0, replace the assertions, rewrite the results, or return
something that equals anything. The failure is planted in the very tests that the grade rests on, by their own
assertions, so it goes unnoticed in each of those cases and in no honest one.
"""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from supervisor_agents.git.trees import null_separated
from supervisor_agents.proof.change import JobChange
from supervisor_agents.proof.languages.language import Edit, edited
from supervisor_agents.proof.outline import test_edits
from supervisor_agents.proof.roles import Role
from supervisor_agents.proof.sources import Source, language_of
from supervisor_proto.runtime.records.test_names import is_named_in
from supervisor_proto.v1.proof_pb2 import TestEditKind

_MOST_FILES = 20
_MOST_WORDS = 500
_WRITTEN = (TestEditKind.TEST_EDIT_KIND_ADDED, TestEditKind.TEST_EDIT_KIND_REWRITTEN)


class Planting(NamedTuple):
    files: dict[str, bytes]
    # Or for a script, its path.
    tests: list[str]


def plant(change: JobChange, failing: Sequence[str]) -> Planting:
    """In the tests that the lines of `failing` name. If they name none, in those that the job wrote."""
    said = "\n".join(failing)
    planting = Planting({}, [])
    for source in _files_that_may_be_named(change, said):
        _plant_in(source, planting, {test.name for test in source.tests if is_named_in(test.name, said)})
    if not planting.files:
        for file in change.files:
            written = {edit.name for edit in test_edits(file) if edit.kind in _WRITTEN} if file.changes_tests else None
            if written and (file.role is Role.TEST or file.new.tests):
                _plant_in(file.new, planting, written)
    return planting


def _plant_in(source: Source, planting: Planting, names: set[str]) -> None:
    if not source.language:
        return
    edits: dict[str, list[Edit]] = {}
    for test in source.tests:
        if test.name in names:
            edits.setdefault(test.name, []).extend(source.language.failing(test))
    if not source.tests:
        edits[source.path] = source.language.failing_script(source.root)
    if planted := [name for name, each in edits.items() if each]:
        planting.files[source.path] = edited(source.text, (edit for each in edits.values() for edit in each))
        planting.tests.extend(planted)


def _files_that_may_be_named(change: JobChange, said: str) -> list[Source]:
    """Those with a test of a name that is mentioned, and scripts whose own names are."""
    paths = [path for path in change.git.records("ls-tree", "-r", "--name-only", change.tree) if language_of(path)]
    tests = [path for path in paths if path.endswith(".rs") or change.roles.of(path, is_new=False) is Role.TEST]
    words = set(re.findall(r"\w+", said))
    by_file_name = [path for path in tests if set(re.findall(r"\w+", _stem(path))) <= words]
    # Go and Rust print a test's name and not its file's.
    by_content = _holding_any(change, sorted(word for word in words if "_" in word or word.startswith("Test")))
    chosen = dict.fromkeys([*by_file_name, *(path for path in tests if path in by_content), *tests])
    sources = [Source(path, change.read(change.tree, path) or b"") for path in list(chosen)[:_MOST_FILES]]
    scripts = {path for path in by_file_name if posixpath.basename(path) in said and not path.endswith(".rs")}
    return [source for source in sources if source.tests or source.path in scripts]


def _holding_any(change: JobChange, words: list[str]) -> set[str]:
    if not words:
        return set()
    search = ("--files-with-matches", "--word-regexp", "--fixed-strings", "-I", "-z", "-f", "-")
    patterns = null_separated(words[:_MOST_WORDS]).replace(b"\0", b"\n")
    found = change.git.run("grep", *search, change.tree, stdin=patterns).stdout.decode(errors="surrogateescape")
    return {each.removeprefix(f"{change.tree}:") for each in found.split("\0")}


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
