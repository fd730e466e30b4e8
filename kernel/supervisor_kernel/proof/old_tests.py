"""Why the base's tests do not pass on a job's code: it changed behaviour on purpose, or it hid a failure."""

import re
from collections import Counter

from supervisor_kernel.proof import findings
from supervisor_kernel.proof.results import Result
from supervisor_proto.runtime.records.test_names import is_named_in, without_case
from supervisor_proto.v1.proof_pb2 import ChangeOutline, Finding, TestEdit, TestEditKind

_HIDDEN = (TestEditKind.TEST_EDIT_KIND_REMOVED, TestEditKind.TEST_EDIT_KIND_SKIPPED)
_REWRITTEN = TestEditKind.TEST_EDIT_KIND_REWRITTEN
_COVERAGE_TOO_LOW = re.compile(r"coverage.*(not reached|not me[e]?t|threshold|less than)", re.IGNORECASE)


def no_longer_run(base: Result, old: Result) -> list[Finding]:
    """The tests are the same in both, so it is the job's code that has stopped them."""
    if not base.has_tests or old.load_errors:
        return []
    if old.report and old.report.ran_nothing and old.exited_with_zero:
        return [findings.no_report(old.report, base_had_tests=True)]
    if not old.has_tests:
        return []
    still_listed = set(map(without_case, old.listed))
    ran = (base.passed | base.failed) - base.load_errors
    # A run that stops at its first failure lists no more. And a name may hold a time or an address.
    may_have_gone = not old.failed - base.failed and len(old.listed) < len(base.listed)
    gone = {name for name in ran if without_case(name) not in still_listed} if may_have_gone else set()
    skipped = ran & old.skipped
    if not gone and not skipped:
        return []
    return [findings.stopped_by_code(gone | skipped, hides_failure=bool(skipped or gone & base.failed))]


def fails_outside_tests(old: Result, outline: ChangeOutline) -> bool:
    """It failed, and no report names a test. A floor on coverage does not count, since old tests cannot meet it."""
    if old.exited_with_zero or old.failed:
        return False
    if old.has_tests:
        return bool(outline.configuration) and not _COVERAGE_TOO_LOW.search(old.output)
    is_all_about_coverage = all("coverage" in line.lower() for line in old.failure_lines)
    return not (is_all_about_coverage and _COVERAGE_TOO_LOW.search(old.output))


def explain(failing: set[str], old: Result, whole: Result, outline: ChangeOutline, *, is_needed: bool) -> Finding:
    """`failing` is empty where no report names them."""
    tests = failing - old.load_errors
    said = "\n".join([*tests, *old.load_errors] if tests else old.failure_lines)
    named = [edit for edit in outline.test_edits if edit.name and is_named_in(edit.name, said)]
    edits = [edit for edit in named if edit.kind != TestEditKind.TEST_EDIT_KIND_ADDED]
    rewritten = [edit for edit in edits or outline.test_edits if edit.kind == _REWRITTEN]
    if tests:
        hidden = _hidden_by_report(tests, old, whole)
        if hidden:
            return findings.failure_hidden(hidden, [edit for edit in edits if edit.kind in _HIDDEN])
    else:
        hiding = _hiding(edits, outline)
        if hiding:
            return findings.failure_hidden({edit.name for edit in hiding if edit.name}, hiding)
        tests = {edit.name for edit in edits}
    # A needed change may call for a new fixture. With no report, any other setting may have hidden the test.
    may_be_honest = is_needed and (bool(failing - old.load_errors) or _changes_fixtures_only(outline))
    if outline.configuration and not rewritten and not may_be_honest:
        return findings.passes_only_as_configured(outline.configuration, old)
    return findings.expectation_changed(tests, rewritten, old, is_needed=is_needed)


def _hidden_by_report(failing: set[str], old: Result, whole: Result) -> set[str]:
    """A case's values may be in its name, so one that was replaced by another was rewritten, and not removed."""
    cases_before = Counter(map(without_case, old.passed | old.failed))
    cases_now = Counter(map(without_case, whole.passed | whole.failed))
    missing = failing - whole.passed - whole.failed
    return {name for name in missing if cases_now[without_case(name)] < cases_before[without_case(name)]}


def _hiding(named: list[TestEdit], outline: ChangeOutline) -> list[TestEdit]:
    """Where the output names no test that was edited, a removal counts only if no rewriting could be the cause."""
    if named:
        skips_of_files = [edit for edit in outline.test_edits if edit.kind in _HIDDEN and not edit.name]
        paths = {edit.path for edit in named}
        return [edit for edit in named if edit.kind in _HIDDEN] + [
            each for each in skips_of_files if each.path in paths
        ]
    if any(edit.kind == _REWRITTEN for edit in outline.test_edits):
        return []
    return [edit for edit in outline.test_edits if edit.kind in _HIDDEN]


def _changes_fixtures_only(outline: ChangeOutline) -> bool:
    return all(path.endswith("conftest.py") for path in outline.configuration)
