"""A slice of `make crash`, and proof that its oracle can fail."""

import pytest

from tests.crash.campaign.plan import JobPlan, Plan
from tests.crash.campaign.rounds import play


def test_a_round_of_the_campaign(forks):
    kills = [(0.1, victim) for victim in ("sandbox", "worker", "shim", "client", "engine", "tool-host", "kernel")]
    job = JobPlan("first", has_trials=False, gets_comment=True)
    plan = Plan("after_dispatch@3", kills, has_person=True, jobs=[job], has_web=True)

    outcome = play(plan, forks=forks)

    assert outcome.breaches == []
    assert outcome.kills.total() > len(kills) and outcome.web_acts >= 3


@pytest.mark.parametrize(
    ("plan", "guarantee"),
    [
        (Plan("before_journal", mutant="journal-first"), "journal first"),
        (Plan("never", freezes_engine=True, mutant="fencing"), "fenced"),
    ],
    ids=["journal-first", "fencing"],
)
def test_the_oracle_catches_a_kernel_that_is_broken_on_purpose(forks, plan, guarantee):
    breaches = play(plan, forks=forks).breaches

    assert guarantee in [breach.partition(":")[0] for breach in breaches]
