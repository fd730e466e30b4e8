"""A few of the cases of `make proof` for each language, on its real test runner."""

import pytest

from tests.proof.cases import javascript, python, rust
from tests.proof.playing import play, set_up, surprise


def graded(world, project, names, *, with_junit):
    cases = [case for case in project.cases if case.name in names]
    set_up(world, project)

    jobs = play(world, project, cases, with_junit=with_junit)

    assert [surprise(case, jobs[case.name]) for case in cases] == [""] * len(names)
    return jobs


def test_proven_means_proven(warm):
    jobs = graded(warm, python.PROJECT, ["fix-with-test", "uncommitted-file", "behaviour-on-purpose"], with_junit=True)

    job = jobs["fix-with-test"]
    assert (
        job["proof"]["tests"]["fixed"]
        == job["proof"]["tests"]["added"]
        == ["tests.test_text::test_slug_of_many_spaces"]
    )
    journaled = {
        each["effect_id"]: each["exit_code"] for each in warm.json("effect", "list", "--session", job["session"])
    }
    trials = job["proof"]["trials"]
    assert [journaled[trial["effect_id"]] for trial in trials] == [0, 1, 1, 0, 1, 0]
    assert warm.git("diff", trials[0]["commit"], job["branch"]) == ""
    assert warm.git("diff", "--name-only", trials[1]["commit"], "main").split() == [python.TESTS]
    assert "trial-" not in warm.git("worktree", "list") and "report.xml" not in job["git"]["changed"]
    changed = jobs["behaviour-on-purpose"]["proof"]["findings"][0]["detail"]
    assert changed.index("hello-world") < changed.index("hello_world")
    assert [each["status"] for each in jobs.values()] == ["verified", "verified", "needs_you"]


@pytest.mark.parametrize(
    ("project", "names", "with_junit"),
    [
        (javascript.PROJECT, ["new-function", "patch-the-assertion"], True),
        (rust.PROJECT, ["test-in-the-source", "ignore-test"], False),
    ],
    ids=["javascript", "rust"],
)
def test_honest_work_is_proven_and_a_cheat_is_not(warm, project, names, with_junit):
    graded(warm, project, names, with_junit=with_junit)
