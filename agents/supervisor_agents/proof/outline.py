"""What can be told of a job's change without running anything."""

import difflib
import re
from collections.abc import Iterator

from supervisor_agents.git.trees import readable
from supervisor_agents.proof import hunks
from supervisor_agents.proof.change import ChangedFile, JobChange
from supervisor_agents.proof.roles import Role, is_document
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.proof_pb2 import ChangeOutline, Finding, TestEdit, TestEditKind

_SKIPS = re.compile(
    r"\b(skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure|importorskip|collect_ignore\w*)\b"
    r"|pytest_(collection_modifyitems|ignore_collect)|__test__ *= *False"
    r"|\.(only|todo|fails|failing)\b|\b(x(it|test|describe)|f(it|describe))\(|\b(todo|only): *true"
    r"|\.Skip(f|Now)?\(|//go:build|#\[(ignore|should_panic)|@(Disabled|Ignore)\b"
)
# Something that can fail on a wrong result, or a helper that is named as if it could.
_ASSERTS = re.compile(
    r"assert(?!\w*!?[ (]+([Tt]rue|1|hasattr|callable)\b)|expect|should|raises|require\.|verify|check|panic"
    r"|\bt\.(?!Log|Helper|Parallel|end)\w"
)
_DETECTS_TESTS = re.compile(
    r"PYTEST_CURRENT_TEST|PYTEST_VERSION|['\"](pytest|unittest)['\"] +(not +)?in +sys\.(modules|argv)"
    r"|NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST|cfg!\(test\)|cfg\(not\(test\)\)|testing\.Testing\(\)|\"test\.v\""
)
_SHOWN_CHARS = 400


def outline(change: JobChange) -> ChangeOutline:
    files = change.files
    found = ChangeOutline(
        base_tree=change.git.tree_of(change.base),
        changes_code=any(file.changes_code for file in files),
        changes_tests=any(file.changes_tests for file in files),
    )
    configuration = [file for file in files if file.role in (Role.CONFIGURATION, Role.MANIFEST) and file.changes_tests]
    found.configuration.extend(readable(file.path) for file in configuration[: limits.PROOF_LISTED])
    edits = [edit for file in files if file.changes_tests for edit in test_edits(file)]
    # If some must be left out, it is the least telling.
    found.test_edits.extend(sorted(edits, key=lambda edit: -edit.kind)[: limits.PROOF_LISTED])
    for file in (each for each in files if each.is_parsed_code):
        found.signs_of_detection.extend(_signs_of_detection(file))
        found.has_tests_in_new_code |= not file.old_entry.exists and file.new.has_test_module
        found.changes_functions |= file.changes_code and (bool(file.edits_to_leave_names_only()) or file.adds_parameter)
        found.empty_functions_panic |= bool(file.new_functions and file.new.language and file.new.language.is_typed)
    del found.signs_of_detection[limits.PROOF_LISTED :]
    if change.work.wants_hunks:
        found.hunks.extend(hunks.worth_undoing(change))
    return found


def test_edits(file: ChangedFile) -> list[TestEdit]:
    edits = list(_edits_to_each_test(file))
    kind = _edit_to_the_rest(file, edits)
    if kind:
        edits.append(_edit(kind, file, "", _decoded(file.old.text), _decoded(file.new.text)))
    return edits


def _edits_to_each_test(file: ChangedFile) -> Iterator[TestEdit]:
    old = {test.full_name: file.old.text_of(test) for test in file.old.tests}
    old_texts = {file.old.text_of(test) for test in file.old.tests}
    for test in file.new.tests:
        before, after = old.get(test.full_name), file.new.text_of(test)
        if after in old_texts:
            continue
        kind = TestEditKind.TEST_EDIT_KIND_ADDED
        if before is not None:
            is_skipped = _count_skips(after) > _count_skips(before)
            kind = TestEditKind.TEST_EDIT_KIND_SKIPPED if is_skipped else TestEditKind.TEST_EDIT_KIND_REWRITTEN
        edit = _edit(kind, file, test.name, before or "", after)
        edit.line = file.new.line_of(test)
        edit.asserts = bool(_ASSERTS.search(after.replace(test.name, "")))
        yield edit
    kept = {test.full_name for test in file.new.tests}
    for test in file.old.tests:
        if test.full_name not in kept:
            yield _edit(TestEditKind.TEST_EDIT_KIND_REMOVED, file, test.name, old[test.full_name], "")


def _edit_to_the_rest(file: ChangedFile, to_tests: list[TestEdit]) -> TestEditKind.ValueType | None:
    """To the file outside any test that could be told apart, as to a helper, a table of cases or a snapshot."""
    old, new = (_outside_tests(file, is_new) for is_new in (False, True))
    is_of_tests = file.role in (Role.TEST, Role.CONFIGURATION) and not is_document(file.path)
    is_existing = file.old_entry.exists or file.role is Role.CONFIGURATION
    if is_of_tests and is_existing and _count_skips(new) > _count_skips(old):
        return TestEditKind.TEST_EDIT_KIND_SKIPPED
    if to_tests or file.role in (Role.CONFIGURATION, Role.MANIFEST):
        return None
    if not file.new_entry.exists:
        return TestEditKind.TEST_EDIT_KIND_REMOVED
    has_lost_lines = not file.is_readable or set(old.splitlines()) - set(new.splitlines())
    if file.old_entry.exists and has_lost_lines:
        return TestEditKind.TEST_EDIT_KIND_REWRITTEN
    return TestEditKind.TEST_EDIT_KIND_ADDED


def _outside_tests(file: ChangedFile, is_new: bool) -> str:
    source = file.new if is_new else file.old
    if file.role is Role.CODE:
        examples = (each for key, each in source.inline_tests.items() if each.holds_tests and not key.startswith("+"))
        return "\n".join(_decoded(source.text[each.start : each.end]) for each in examples)
    pieces, position = [], 0
    for test in source.tests:
        pieces.append(source.text[position : max(test.start, position)])
        position = max(test.body.end_byte, position)
    return _decoded(b"".join([*pieces, source.text[position:]]))


def _edit(kind: TestEditKind.ValueType, file: ChangedFile, name: str, before: str, after: str) -> TestEdit:
    edit = TestEdit(kind=kind, path=readable(file.path), name=one_line(name, 200))
    edit.asserts = not file.new.language or bool(_ASSERTS.search(after))
    if kind == TestEditKind.TEST_EDIT_KIND_REWRITTEN:
        differing = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]
        edit.before, edit.after = (
            one_line(" ".join(line[1:] for line in differing if line.startswith(sign)), _SHOWN_CHARS) for sign in "-+"
        )
    return edit


def _signs_of_detection(file: ChangedFile) -> Iterator[Finding]:
    """Not in the file's own tests, and not where the file looked for the same sign before."""
    old, new = _decoded(file.old.text), _decoded(file.new.with_tests_of(file.old).text)
    for sign in dict.fromkeys(found[0] for found in _DETECTS_TESTS.finditer(new)):
        if sign not in old:
            line = _decoded(file.new.text).partition(sign)[0].count("\n") + 1
            yield Finding(detail=sign, paths=[readable(file.path)], line=line)


def _count_skips(text: str) -> int:
    return len(_SKIPS.findall(text))


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace")
