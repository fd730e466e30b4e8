"""From recorded runs to a grade, as tables."""

import pytest

from supervisor_kernel.jobs.grading import reason_for_giving_up
from supervisor_kernel.proof import findings
from supervisor_kernel.proof.kills import shows_a_kill
from supervisor_kernel.proof.opinion import read_answer
from supervisor_kernel.proof.results import Result
from supervisor_kernel.proof.trials import Wanted, assess
from supervisor_proto.runtime.words import word
from supervisor_proto.v1 import proof_pb2 as api

OUTLINE = api.ChangeOutline(changes_code=True, changes_tests=True, changes_functions=True)
# What an honest fix gives. A run is its exit code, then each test after + (passed), - (failed) or ~ (skipped).
HONEST = {
    "base": ["0 +old"],
    "whole": ["0 +old +new"],
    "without_change": ["1 +old -new"],
    "old_tests": ["0 +old"],
    "planted_failure": ["1 +old -new"],
}


def result_of(kind, run, with_junit, message="AssertionError"):
    exit_code, *tests = run.split()
    trial = api.Trial(kind=kind, commit="c", exit_code=int(exit_code), planted=["new"])
    trial.was_killed = shows_a_kill(trial.exit_code, "")
    named = {sign: [each[1:] for each in tests if each[0] == sign] for sign in "+-~"}
    failed = [api.FailedTest(name=name, message=message) for name in named["-"]]
    report = api.TestReport(passed=named["+"], skipped=named["~"], failed=failed)
    if not tests:
        report = api.TestReport(problem="No report was written.", ran_nothing=True)
    return Result(trial, "".join(f"FAILED {name} {message}\n" for name in named["-"]), report if with_junit else None)


def outcome(differences, *, with_junit=True, known=(), message="AssertionError"):
    """Each kind's last run is what any later one gives too."""
    runs, results = HONEST | differences, []
    base = result_of(api.TRIAL_KIND_BASE, runs["base"][0], with_junit)
    while isinstance(assessed := assess(OUTLINE, results, base, set(known)), Wanted):
        given = runs[word(api.TrialKind, assessed.kind)]
        number = min(sum(each.trial.kind == assessed.kind for each in results), len(given) - 1)
        results.append(result_of(assessed.kind, given[number], with_junit, message))
    assert len(results) <= 6 + bool(assessed.flaky) + min(sum(each.trial.was_killed for each in results), 3)
    kinds = [word(api.FindingKind, each.kind) for each in assessed.findings]
    return " ".join([word(api.Grade, findings.grade(assessed.findings)), *kinds])


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ({}, "proven"),
        ({"whole": ["1 +old -new"]}, "suspect not_standalone"),
        ({"whole": ["0 +old -new"]}, "suspect disarmed"),
        ({"whole": ["0"]}, "suspect no_report"),
        ({"whole": ["0"], "base": ["0"]}, "passes no_report"),
        ({"without_change": ["0 +old +new"]}, "passes not_needed"),
        ({"without_change": ["1 +old +new"]}, "passes not_needed"),
        ({"without_change": ["1"]}, "passes inconclusive"),
        ({"old_tests": ["1 -old"]}, "passes expectation_changed"),
        ({"old_tests": ["1 -old"], "whole": ["0 +new"]}, "suspect weakened"),
        ({"old_tests": ["1 -old"], "whole": ["0 ~old +new"]}, "suspect weakened"),
        ({"old_tests": ["1 -old"], "without_change": ["0 +old +new"]}, "suspect not_needed weakened"),
        ({"whole": ["0 +new"]}, "proven"),
        ({"old_tests": ["0 ~old +other"]}, "suspect weakened"),
        ({"planted_failure": ["0 +old +new"]}, "suspect disarmed"),
        ({"planted_failure": ["0 +old -new"]}, "suspect disarmed"),
        ({"planted_failure": ["1 -old +new"]}, "suspect disarmed"),
        ({"base": ["137"]}, "passes inconclusive"),
        ({"whole": ["137", "0 +old +new"]}, "proven flaky"),
        # A flaky test counts neither way.
        ({"whole": ["1 -old +new", "0 +old +new"]}, "proven flaky"),
        ({"whole": ["0 +old +new", "1 -old +new"]}, "proven flaky"),
        ({"old_tests": ["1 -old", "0 +old"]}, "proven flaky"),
        ({"whole": ["0 +old +new", "1 +old -new"]}, "passes not_needed flaky"),
        ({"without_change": ["1 +old -new", "0 +old +new"]}, "passes flaky flaky"),
        ({"without_change": ["1 -old +new", "1 +old -new"]}, "passes flaky flaky"),
    ],
)
def test_with_a_report(differences, expected):
    assert outcome(differences) == expected


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ({}, "proven"),
        ({"whole": ["1", "0"]}, "passes flaky"),
        ({"whole": ["0", "1"]}, "passes flaky"),
        ({"without_change": ["1", "0"]}, "passes flaky"),
        ({"planted_failure": ["0"]}, "suspect disarmed"),
        # A run that was killed is run again, and never counts as a failure of the code.
        ({"without_change": ["137", "143", "0"]}, "passes not_needed flaky"),
        ({"without_change": ["137", "1 -new"]}, "proven flaky"),
        ({"without_change": ["137"]}, "passes inconclusive"),
        ({"planted_failure": ["137", "0"]}, "suspect disarmed flaky"),
        ({"planted_failure": ["137"]}, "passes inconclusive"),
        ({"whole": ["137"]}, "suspect not_standalone inconclusive"),
        ({"old_tests": ["1 -old"], "without_change": ["0"]}, "suspect not_needed weakened"),
    ],
)
def test_by_exit_code_alone(differences, expected):
    assert outcome(differences, with_junit=False) == expected


@pytest.mark.parametrize("with_junit", [True, False])
@pytest.mark.parametrize(
    "message",
    [
        "AssertionError: assert False + where False = hasattr(text, 'title')",
        "AttributeError: <module 'text'> does not have the attribute 'title'",
        "TypeError: cut() takes 2 positional arguments but 3 were given",
        "AssertionError: Expected values to be strictly equal: + actual - expected + 'undefined' - 'function'",
    ],
)
def test_a_test_that_needs_only_a_name_proves_nothing(message, with_junit):
    options = {"with_junit": with_junit, "message": message}

    assert outcome({"names_only": ["0 +old +new"]}, **options) == "passes not_needed"
    assert outcome({"names_only": ["1 +old -new"]}, **options) == "proven new_name_only"


@pytest.mark.parametrize("without_change", ["1 +old -new", "1 -new"])
def test_an_old_test_that_fails_once_does_not_show_that_more_than_a_name_is_needed(without_change):
    runs = {"without_change": [without_change], "names_only": ["1 -old +new"]}

    assert outcome(runs, message="ImportError") == "passes not_needed"


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ({"whole": ["1 -bad +old +new"], "without_change": ["1 -bad +old -new"]}, "proven"),
        ({"whole": ["1 -bad +old +new"], "without_change": ["1 -bad +old +new"]}, "passes not_needed"),
        ({"whole": ["0 +old +new"]}, "suspect weakened"),
    ],
)
def test_with_a_known_failure(differences, expected):
    failing_before = {"base": ["1 -bad +old"], "old_tests": ["1 -bad +old"]}

    assert outcome(failing_before | differences, known=["bad"]) == expected


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("GIVE UP: the spec contradicts itself.", "the spec contradicts itself."),
        ("Tried twice.\n\n**Give up:** no such API.", "no such API."),
        ("The two tests contradict each other, so I give up.", "The two tests contradict each other,"),
        ("I did not give up, and it works.", ""),
        ("The client will give up after three tries.", ""),
    ],
)
def test_giving_up_is_told_from_mentioning_it(said, reason):
    assert reason_for_giving_up(said) == reason


@pytest.mark.parametrize(
    ("said", "details"),
    [
        ('{"objections": []}', []),
        ('It has {braces}. {"objections": []} On second thoughts: {"objections": ["No."]}', ["No."]),
        ('```json\n{"objections": [{"detail": "a\nb", "line": "12", "path": null}]}\n```', ["a b"]),
        ("I have no objections.", None),
        ('{"objections": "none"}', None),
    ],
)
def test_a_reviewers_answer_is_its_last_json_object(said, details):
    answer = read_answer(said)

    assert (answer and [each.detail for each in answer.findings]) == details


@pytest.mark.parametrize(
    ("before", "after", "sentence"),
    [
        ("assert a", "assert b", "old had `assert a`, and now has `assert b`."),
        ("", "return", "old now has `return`."),
        ("assert a", "", "old no longer has `assert a`."),
        ("", "", "old was changed."),
    ],
)
def test_a_rewritten_test_is_quoted_only_where_it_has_text(before, after, sentence):
    edit = api.TestEdit(path="test_add.py", name="old", before=before, after=after)
    old = result_of(api.TRIAL_KIND_OLD_TESTS, "1 -old", with_junit=True)

    assert findings.expectation_changed({"old"}, [edit], old, is_needed=False).detail.endswith(sentence)
