"""A quick, seeded part of what `make fuzz` does with atheris."""

import random

import pytest

from tests.fuzz.choices import Choices
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_parser(name):
    # That one runs Git a dozen times for each case.
    for seed in range(40 if name == "git_diffs" else 500):
        TARGETS[name](Choices(random.Random(seed).randbytes(800)))
