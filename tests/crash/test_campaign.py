"""A slice of `make crash`, and proof that its oracle can fail."""

import pytest

from tests.crash.campaign.rounds import Plan, play


def test_a_round_of_the_campaign(forks):
    seed = 7  # Besides its kills, this round has a frozen engine and a person who tidies up.

    kills, breaches = play(Plan.of(seed), seed, forks)

    assert kills.total() and breaches == []


@pytest.mark.parametrize(
    ("plan", "guarantee"),
    [
        (Plan("before_journal", mutant="journal-first"), "journal first"),
        (Plan("never", freezes_engine=True, mutant="fencing"), "fenced"),
    ],
    ids=["journal-first", "fencing"],
)
def test_the_oracle_catches_a_kernel_that_is_broken_on_purpose(forks, plan, guarantee):
    _, breaches = play(plan, forks=forks)

    assert guarantee in [breach.partition(":")[0] for breach in breaches]
