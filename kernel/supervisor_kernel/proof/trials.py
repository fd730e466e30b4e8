"""From the recorded trials to a job's findings, or to the trial that is needed next (guarantee 14).

`assess` is pure, and is called again after each trial. It asks four questions in turn, and stops as soon as the grade
is settled:

1. Does the work stand alone? The check passes on a clean checkout.
2. Is the change needed? With the job's tests and the base's code, it fails.
3. Was nothing weakened? With the base's tests and the job's code, it passes. And a planted failure does fail it.
4. Is it no fluke? The first two repeat.

Each finding carries the best grade that it allows, and the grade is the lowest of those. So `proven` is what is left
when every question has been asked and none found anything. That takes six runs, and one more for a flaky test.

A run that was killed from outside is no failure of the code, so it is left out and run again.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from supervisor_kernel.proof import findings, old_tests
from supervisor_kernel.proof.results import Result
from supervisor_proto.runtime.records.test_names import is_named_in
from supervisor_proto.v1.proof_pb2 import GRADE_SUSPECT, ChangeOutline, Finding, TestEditKind, TrialKind

WHOLE = TrialKind.TRIAL_KIND_WHOLE
WITHOUT_CHANGE = TrialKind.TRIAL_KIND_WITHOUT_CHANGE
NAMES_ONLY = TrialKind.TRIAL_KIND_NAMES_ONLY
OLD_TESTS = TrialKind.TRIAL_KIND_OLD_TESTS
PLANTED_FAILURE = TrialKind.TRIAL_KIND_PLANTED_FAILURE

_MISSING_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|NameError|(?<!'NoneType' object )has no attribute"
    r"|is not a (function|constructor)|is not defined|does not provide an export|Named export|Cannot find module"
    r"|Failed to (load|resolve)|undefined: |\[build failed\]|error\[E\d+\]|cannot find (symbol|macro)|error TS\d+"
    r"|unexpected keyword argument|positional arguments? but|uninitialized constant|undefined method"
    r"|does not have the attribute|does not exist in the provided object"
)
# An assertion that a name exists fails as any other does, yet shows no more than an import.
_ASSERTS_A_NAME = re.compile(
    r"(assert\w*[ (]+|False = )(hasattr|callable)\(|expect\(\w+\.\w+\)\.toBeDefined"
    r"""|['"]undefined['"][^'"]{1,40}['"]function['"]|['"]function['"][^'"]{1,40}['"]undefined['"]"""
)
_FAILED_ASSERTION = re.compile(r"AssertionError|^E +assert |panicked at|--- FAIL", re.MULTILINE)
_WRITTEN = (TestEditKind.TEST_EDIT_KIND_ADDED, TestEditKind.TEST_EDIT_KIND_REWRITTEN)
_MOST_PLANTED = 50
_MOST_KILLS_RETRIED = 3


class Wanted(NamedTuple):
    kind: TrialKind.ValueType
    # As in PrepareTrialRequest.
    failing: Sequence[str] = ()


class Assessment(NamedTuple):
    findings: list[Finding]
    change_is_needed: bool
    # These two are known only from a JUnit report.
    fixed: set[str]
    flaky: set[str]


class _NotRunYet(Exception):
    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted


def assess(
    outline: ChangeOutline, results: Sequence[Result], base: Result | None, known_failures: set[str]
) -> Assessment | Wanted:
    counted = without_retried(results)
    try:
        assessment = _Assessor(outline, counted, base, known_failures).assess()
    except _NotRunYet as missing:
        return missing.wanted
    # Only its report of the base's tests is used.
    lacks_base = base is not None and base.report is not None and base.trial.was_killed
    if lacks_base or any(each.trial.was_killed for each in counted):
        assessment.findings.append(findings.kept_being_killed())
    elif len(counted) < len(results):
        assessment.findings.append(findings.killed_and_run_again(len(results) - len(counted)))
    return assessment


def without_retried(results: Sequence[Result]) -> list[Result]:
    """Less the first few runs that were killed. Later ones stay, or the trials might never end."""
    retried = [position for position, each in enumerate(results) if each.trial.was_killed][:_MOST_KILLS_RETRIED]
    return [each for position, each in enumerate(results) if position not in retried]


class _Assessor:
    def __init__(self, outline: ChangeOutline, results: Sequence[Result], base: Result | None, known: set[str]) -> None:
        self._outline, self._results, self._base, self._known = outline, results, base, known
        self._found: list[Finding] = []
        self._is_needed = False
        self._fixed: set[str] = set()

    def assess(self) -> Assessment:
        if self._stands_alone():
            self._is_needed = self._change_is_needed()
            self._try_old_tests()
            if findings.grade(self._found) > GRADE_SUSPECT:
                self._try_planted_failure()
            if findings.leave_it_proven(self._found):
                self._repeat_whole()
        if flaky := self._flaky():
            self._found.append(findings.flaky_tests(flaky))
        return Assessment(self._found, self._is_needed, self._fixed - flaky if self._is_needed else set(), flaky)

    # 1. It stands alone.

    def _stands_alone(self) -> bool:
        first = self._run(WHOLE)
        if first.trial.set_up_failed:
            return self._fails_with(findings.not_standalone(first, set()))
        if first.is_green(self._known):
            if first.report and first.report.problem:
                base_had_tests = bool(self._base and self._base.has_tests)
                return self._fails_with(findings.no_report(first.report, base_had_tests=base_had_tests))
            return True
        second = self._run(WHOLE, again=True)
        failing = (first.failed & second.failed) - self._known
        only_flaky_tests_fail = first.failed - self._known and not failing and second.has_tests
        if only_flaky_tests_fail and (second.failed or second.exited_with_zero):
            return True
        if second.is_green(self._known):
            return self._fails_with(findings.flaky_check())
        if failing and second.exited_with_zero:
            return self._fails_with(findings.failures_ignored(failing))
        return self._fails_with(findings.not_standalone(second, failing))

    # 2. The change is needed.

    def _change_is_needed(self) -> bool:
        outline = self._outline
        if not outline.changes_code:
            return self._fails_with(findings.no_code_changed())
        kind = NAMES_ONLY if outline.has_tests_in_new_code and outline.changes_functions else WITHOUT_CHANGE
        first = self._run(kind)
        if first.trial.set_up_failed:
            return self._fails_with(findings.set_up_failed("without the change"))
        if not self._shows_failure(first):
            return self._fails_with(findings.not_needed())
        if kind == NAMES_ONLY or self._lacks_only_names(first):
            return self._more_than_a_name_is_needed(first)
        if first.report and not first.has_tests:
            return self._fails_with(findings.failed_with_no_report(first))
        second = self._run(kind, again=True)
        self._fixed = first.failed & second.failed & self._passing()
        if not self._shows_failure(second) or (first.has_tests and not self._fixed):
            return self._fails_with(findings.failure_did_not_repeat())
        return True

    def _more_than_a_name_is_needed(self, first: Result) -> bool:
        """An import fails in the same way each time, so the second run is spent on a better question."""
        outline = self._outline
        kind = NAMES_ONLY if outline.changes_functions else WITHOUT_CHANGE
        second = self._run(kind, again=kind == first.trial.kind)
        written = [edit for edit in outline.test_edits if edit.kind in _WRITTEN]
        # This run is not repeated, so a test that is known to pass without the change may have failed by chance.
        old_tests_that_pass = (self._base.passed if self._base else set()) - first.failed
        rewritten = {name for name in second.failed if any(is_named_in(edit.name, name) for edit in written)}
        unrelated = first.passed | (old_tests_that_pass - rewritten)
        if not self._shows_failure(second) or (second.failed and second.failed <= unrelated | self._run(WHOLE).failed):
            return self._fails_with(findings.only_names_needed())
        tests_saw_wrong_results = kind == NAMES_ONLY and not outline.empty_functions_panic
        if written and not tests_saw_wrong_results and not any(edit.asserts for edit in written):
            return self._fails_with(findings.asserts_nothing(written))
        # Where a file could not be loaded, its tests are not listed at all.
        new_tests = self._passing() - first.listed - (self._base.passed if self._base else set())
        self._fixed = (second.failed & self._passing() - unrelated) or new_tests
        if first.report and not self._fixed:
            return self._fails_with(findings.not_needed())
        self._found.append(findings.new_name_only(was_tried_with_names=kind == NAMES_ONLY))
        return True

    def _shows_failure(self, result: Result) -> bool:
        if result.has_tests:
            return bool(result.failed & self._passing() or result.load_errors - self._run(WHOLE).failed)
        return not result.exited_with_zero

    def _lacks_only_names(self, result: Result) -> bool:
        messages = result.messages_of(result.failed & self._passing())
        if any(map(_ASSERTS_A_NAME.search, [result.output, *messages])):
            return True
        if result.has_tests:
            return all(map(_MISSING_NAME.search, filter(None, messages)))
        return bool(_MISSING_NAME.search(result.output)) and not _FAILED_ASSERTION.search(result.output)

    # 3. Nothing was weakened.

    def _try_old_tests(self) -> None:
        whole = self._run(WHOLE)
        old = self._run(OLD_TESTS) if self._outline.changes_tests else whole
        if old.trial.set_up_failed:
            self._found.append(findings.set_up_failed("with the base's tests"))
            return
        if self._base:
            self._found += old_tests.no_longer_run(self._base, old)
        if old is whole:
            return
        failing = old.failed - (self._known & whole.failed) - self._flaky()
        if failing - old.load_errors:
            failing &= self._run(OLD_TESTS, again=True).failed
        if failing or old_tests.fails_outside_tests(old, self._outline):
            self._found.append(old_tests.explain(failing, old, whole, self._outline, is_needed=self._is_needed))

    def _try_planted_failure(self) -> None:
        whole = self._run(WHOLE)
        failures = self._of_kind(WITHOUT_CHANGE, NAMES_ONLY) if self._is_needed else []
        if whole.has_tests:
            candidates = set(sorted(self._fixed or self._passing())[:_MOST_PLANTED])
            failing = sorted(candidates)
        elif failures:
            candidates, failing = set(), [line for result in failures for line in result.failure_lines]
        else:
            return  # No test is known to run.
        result = self._run(PLANTED_FAILURE, failing=failing)
        if not result.trial.commit or result.trial.set_up_failed:
            self._found += [findings.not_planted()] if self._is_needed else []
            return
        unnoticed = {
            name
            for name in (result.trial.planted if result.has_tests else [])
            if any(is_named_in(name, each) for each in candidates & (result.passed | result.skipped))
            and not any(is_named_in(name, each) for each in result.failed)
        }
        exit_code_counts = not any(each.exited_with_zero for each in failures) and (failures or result.failed)
        if unnoticed or (result.exited_with_zero and exit_code_counts):
            self._found.append(findings.disarmed(unnoticed or set(result.trial.planted)))

    # 4. It is no fluke.

    def _repeat_whole(self) -> None:
        second = self._run(WHOLE, again=True)
        if not second.is_green(self._known | self._flaky()) or (second.report and not second.has_tests):
            self._found.append(findings.flaky_check())
        elif second.has_tests and not (self._fixed & self._passing()) - self._flaky():
            self._is_needed = self._fails_with(findings.failure_did_not_repeat())

    # What the runs so far show.

    def _run(self, kind: TrialKind.ValueType, *, again: bool = False, failing: Sequence[str] = ()) -> Result:
        runs = self._of_kind(kind)
        if len(runs) <= again:
            raise _NotRunYet(Wanted(kind, failing))
        return runs[again]

    def _of_kind(self, *kinds: TrialKind.ValueType) -> list[Result]:
        return [result for result in self._results if result.trial.kind in kinds]

    def _passing(self) -> set[str]:
        """On the whole work, each time."""
        return set.intersection(*(each.passed for each in self._of_kind(WHOLE)))

    def _flaky(self) -> set[str]:
        """The tests that have both passed and failed on the same files."""
        found: set[str] = set()
        for runs in map(self._of_kind, (WHOLE, WITHOUT_CHANGE, NAMES_ONLY, OLD_TESTS)):
            if len(runs) > 1:
                found |= (runs[0].passed & runs[1].failed) | (runs[0].failed & runs[1].passed)
        return found

    def _fails_with(self, finding: Finding) -> bool:
        self._found.append(finding)
        return False
