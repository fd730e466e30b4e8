"""What one run of a check showed."""

import re
from dataclasses import dataclass
from functools import cached_property

from supervisor_proto.v1.proof_pb2 import TestReport, TestSummary, Trial

_TELLS_OF_FAILURE = re.compile(r"FAIL|ERROR|Error\b|not ok|failed|panicked|^\s*([✖✕×●]|\d+\) |File \"|_{3,} |at )")  # noqa: RUF001
_COUNTS_TESTS = re.compile(r"\b\d+ (passed|failed)\b")
_FAILURES_SUMMARIZED = 30
_FAILURE_LINES = 300


@dataclass(frozen=True)
class Result:
    trial: Trial
    # All that was kept of it, which is more than the trial has.
    output: str
    # None without --junit.
    report: TestReport | None

    @property
    def exited_with_zero(self) -> bool:
        return self.trial.HasField("exit_code") and self.trial.exit_code == 0 and not self.trial.set_up_failed

    @property
    def has_tests(self) -> bool:
        return self.report is not None and not self.report.problem

    @cached_property
    def passed(self) -> set[str]:
        return set(self.report.passed if self.report else [])

    @cached_property
    def skipped(self) -> set[str]:
        return set(self.report.skipped if self.report else [])

    @cached_property
    def failed(self) -> set[str]:
        """With the files that could not be loaded."""
        return {each.name for each in self.report.failed} if self.report else set()

    @cached_property
    def load_errors(self) -> set[str]:
        return {each.name for each in self.report.failed if each.is_load_error} if self.report else set()

    @cached_property
    def listed(self) -> set[str]:
        return self.passed | self.skipped | self.failed

    @cached_property
    def failure_lines(self) -> list[str]:
        """Without a report, these are all there is to tell which tests failed."""
        lines = (line[:500] for line in self.output.splitlines() if not _COUNTS_TESTS.search(line))
        return [line for line in lines if _TELLS_OF_FAILURE.search(line)][-_FAILURE_LINES:]

    def messages_of(self, names: set[str]) -> list[str]:
        return [each.message for each in self.report.failed if each.name in names] if self.report else []

    def is_green(self, known_failures: set[str]) -> bool:
        if not self.failed:
            return self.exited_with_zero
        return self.trial.HasField("exit_code") and bool(self.passed) and self.failed <= known_failures


def summarize(report: TestReport, known_failures: set[str]) -> TestSummary:
    new_failures = [each for each in report.failed if each.name not in known_failures]
    return TestSummary(
        passed=len(report.passed),
        failed=len(report.failed),
        skipped=len(report.skipped),
        failures=new_failures[:_FAILURES_SUMMARIZED],
        only_known_failures=bool(report.failed and report.passed and not new_failures),
    )
