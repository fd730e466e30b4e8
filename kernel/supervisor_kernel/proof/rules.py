"""A job's proof as a pure function of its recorded runs: the grade, the findings and the tests that changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from supervisor_kernel.proof import findings
from supervisor_kernel.proof.results import Result
from supervisor_kernel.proof.trials import WHOLE, Assessment, Wanted, assess, without_retried
from supervisor_proto.runtime import limits
from supervisor_proto.v1 import proof_pb2 as api
from supervisor_proto.v1.proof_pb2 import CodeHunk, Proof, ProofSettings, TestChanges, Trial

# A run that takes this much longer than it did on the whole work has hung.
_TIMES_AS_LONG = 10
_LEAST_PATIENCE_MS = 120_000
_TIMES_AS_LONG_FOR_HUNK = 3
_LEAST_PATIENCE_FOR_HUNK_MS = 10_000


@dataclass(frozen=True)
class Evidence:
    # Its outline and its trials so far.
    proof: Proof
    settings: ProofSettings
    wants_trials: bool
    # In the order of `proof.trials`, without the search for untested lines.
    results: Sequence[Result]
    base: Result | None
    # The check in the job's own worktree. None if it has no check.
    own: Result | None

    @property
    def known_failures(self) -> set[str]:
        return self.base.failed if self.base and self.settings.known_failures else set()


def graded(evidence: Evidence) -> Proof | Wanted:
    """A copy of the proof with its grade, or the trial that must be run first."""
    outline, base, own = evidence.proof.outline, evidence.base, evidence.own
    is_empty = evidence.proof.tree == outline.base_tree
    assessment = Assessment([], change_is_needed=False, fixed=set(), flaky=set())
    if evidence.wants_trials:
        assessed = assess(outline, evidence.results, base, evidence.known_failures)
        if isinstance(assessed, Wanted):
            return assessed
        assessment = assessed
    elif own and own.report and own.report.problem:
        assessment.findings.append(findings.no_report(own.report, base_had_tests=bool(base and base.has_tests)))

    found = [each for each in assessment.findings if not (is_empty and each.kind == api.FINDING_KIND_NOT_NEEDED)]
    found += findings.in_outline(outline, is_empty=is_empty)
    whole = next(iter(without_retried(evidence.results)), own)
    if whole and (still_failing := whole.failed & evidence.known_failures):
        found.append(findings.known_failures(still_failing))

    proof = Proof()
    proof.CopyFrom(evidence.proof)
    proof.findings.extend(sorted(found, key=lambda each: each.allows))
    proof.change_is_needed = assessment.change_is_needed
    if evidence.wants_trials:
        proof.grade = findings.grade(found)
    else:
        proof.grade = api.GRADE_PASSES if own else api.GRADE_NONE
    if whole and whole.has_tests:
        proof.tests.CopyFrom(_test_changes(whole, base, assessment, evidence.known_failures))
    return proof


def timeout_ms(proof: Proof, kind: api.TrialKind.ValueType, most_ms: int) -> int:
    """Without the change, a test may well run for ever."""
    whole = next((each for each in proof.trials if each.kind == WHOLE and not each.was_killed), None)
    if not whole or kind in (WHOLE, api.TRIAL_KIND_BASE):
        return most_ms
    if kind == api.TRIAL_KIND_WITHOUT_HUNK:
        return min(most_ms, _TIMES_AS_LONG_FOR_HUNK * whole.check_ms + _LEAST_PATIENCE_FOR_HUNK_MS)
    return min(most_ms, _TIMES_AS_LONG * whole.check_ms + _LEAST_PATIENCE_MS)


def next_hunk(proof: Proof, settings: ProofSettings) -> CodeHunk | None:
    """The one to undo next, if it is worth it and is likely to end within the budget."""
    hunks, tried = proof.outline.hunks, _hunk_trials(proof)
    if not proof.change_is_needed or len(hunks) == 1 or len(tried) == len(hunks):
        return None
    likely_ms = tried[-1].total_ms if tried else proof.trials[0].check_ms
    has_time = sum(each.total_ms for each in tried) + likely_ms <= budget_ms(settings)
    return hunks[len(tried)] if has_time else None


def budget_ms(settings: ProofSettings) -> int:
    return settings.budget_ms if settings.HasField("budget_ms") else limits.PROOF_BUDGET_MS


def end_search(proof: Proof) -> None:
    """Where no test notices the loss of the whole change, that goes for each hunk, and none need be tried."""
    hunks = proof.outline.hunks
    if any(each.kind == api.FINDING_KIND_NOT_NEEDED for each in proof.findings):
        proof.untested.extend(hunks[: limits.PROOF_LISTED])
    elif proof.change_is_needed and len(hunks) > 1:
        proof.untried_hunks = len(hunks) - sum(not each.was_killed for each in _hunk_trials(proof))
    if proof.change_is_needed and (proof.untested or proof.untried_hunks):
        proof.findings.append(findings.untested(proof.untested, proof.untried_hunks))
    proof.has_searched = True


def _hunk_trials(proof: Proof) -> list[Trial]:
    return [each for each in proof.trials if each.kind == api.TRIAL_KIND_WITHOUT_HUNK]


def _test_changes(whole: Result, base: Result | None, assessment: Assessment, known: set[str]) -> TestChanges:
    lists = {"fixed": assessment.fixed, "flaky": assessment.flaky, "known_failures": whole.failed & known}
    if base and base.has_tests:
        lists |= {
            "fixed": assessment.fixed | (base.failed & whole.passed - assessment.flaky),
            "added": whole.listed - base.listed,
            "broken": base.passed & whole.failed - assessment.flaky,
            "skipped": whole.skipped - base.skipped,
            "gone": base.listed - base.load_errors - whole.listed,
        }
    changes = TestChanges(passed=len(whole.passed))
    for name, tests in lists.items():
        getattr(changes, name).extend(sorted(tests)[: limits.PROOF_LISTED])
    return changes
