"""Reading the JUnit XML that a check has written."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, TestCase, TestSuite

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import LimitExceeded
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.proof_pb2 import FailedTest, TestReport
from supervisor_proto.v1.worktrees_pb2 import Place

# How pytest, node:test, Vitest and gotestsum each list a file or a package that they could not load.
_LOAD_ERROR_MESSAGE = re.compile(r"collection failure|Failed to import test module")
_LOAD_ERROR_NAME = re.compile(r"\S+\.[cm]?[jt]sx?|TestMain|\[(build|setup) failed\]")


def stamps(place: Place, globs: Sequence[str]) -> dict[str, Path]:
    """Each report, by a stamp that changes when it is written. A link out of the checkout is no report."""
    found = {}
    for pattern in globs:
        for name in glob.iglob(pattern, root_dir=place.root, recursive=True, include_hidden=True):
            path = Path(os.path.realpath(os.path.join(place.root, name)))
            if path.is_file() and path.is_relative_to(os.path.realpath(place.worktree)):
                status = path.stat()
                found[f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"] = path
    return found


def read(place: Place, globs: Sequence[str], stamps_before: Sequence[str]) -> TestReport:
    found, old = stamps(place, globs), set(stamps_before)
    fresh = sorted(path for stamp, path in found.items() if stamp not in old)
    if not fresh:
        why = "was there before the check, which did not write it" if found else "was written"
        return TestReport(ran_nothing=True, problem=f"{'The' if found else 'No'} report {', '.join(globs)} {why}.")
    if sum(path.stat().st_size for path in fresh) > limits.JUNIT_BYTES:
        return TestReport(problem=f"The report is over {limits.JUNIT_BYTES // limits.MIB} MiB, and was not read.")
    cases: list[tuple[str, TestCase]] = []
    for path in fresh:
        try:
            cases += _cases(JUnitXml.fromfile(str(path)), "")
        except (ParseError, JUnitXmlError, SyntaxError, ValueError, LookupError, OSError, RecursionError) as error:
            return TestReport(problem=f"The report {one_line(path.name)} is not JUnit XML: {one_line(str(error))}.")
    try:
        return _joined(cases, place)
    except LimitExceeded as error:
        return TestReport(problem=str(error))


def _cases(suite: JUnitXml | TestSuite, groups: str) -> Iterator[tuple[str, TestCase]]:
    for case in suite.iterchildren(TestCase):  # type: ignore[no-untyped-call]
        # node:test calls every class "test", and has a suite for each group.
        owner = case.classname if case.classname not in (None, "test") else groups
        yield "::".join(filter(None, [owner, case.name])), case
    for inner in suite.iterchildren(TestSuite):  # type: ignore[no-untyped-call]
        yield from _cases(inner, "::".join(filter(None, [groups, inner.name])))


def _joined(cases: list[tuple[str, TestCase]], place: Place) -> TestReport:
    """Tests may share a name. The worst result stands for them all."""
    if len(cases) > limits.JUNIT_TESTS:
        raise LimitExceeded(f"The report lists over {limits.JUNIT_TESTS:,} tests, and was not read.")
    passed: set[str] = set()
    skipped: set[str] = set()
    failed: dict[str, FailedTest] = {}
    for whole_name, case in cases:
        # Each checkout is in another folder.
        name = one_line(whole_name.replace(f"{place.worktree}/", ""), limits.JUNIT_NAME_CHARS)
        if case.is_skipped:
            skipped.add(name)
        elif case.result:
            failed[name] = _failure(name, case, with_message=len(failed) < limits.PROOF_LISTED)
        else:
            passed.add(name)
    if not passed and not failed:
        return TestReport(ran_nothing=True, problem="The report lists no test that ran.")
    skipped -= failed.keys()
    return TestReport(passed=sorted(passed - skipped - failed.keys()), skipped=sorted(skipped), failed=failed.values())


def _failure(name: str, case: TestCase, *, with_message: bool) -> FailedTest:
    summary, details = case.result[0].message or "", (case.result[0].text or "").strip()
    is_load_error = bool(_LOAD_ERROR_MESSAGE.search(summary) or _LOAD_ERROR_NAME.fullmatch(name.rpartition("::")[2]))
    # A summary can be as bare as "Failed", and the cause is mostly at the end of the details.
    message = summary if len(summary) > 30 or not details else f"{summary} {details[-300:]}"
    return FailedTest(name=name, message=one_line(message, 400) if with_message else "", is_load_error=is_load_error)
