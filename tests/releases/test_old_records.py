"""What each release stored must open whole, and print at least what it printed then."""

import json
import shutil
from pathlib import Path

import pytest

from tests.releases.record import read

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("*/printed.json"))]
MOVES_WITH_THE_CLOCK = {"age_s", "ended_s"}


def as_much_as(then, now):
    """`now`, less the keys and later items that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: then[key] if key in MOVES_WITH_THE_CLOCK else as_much_as(then[key], now.get(key)) for key in then}
    if isinstance(then, list) and isinstance(now, list):
        return [as_much_as(old, new) for old, new in zip(then, now, strict=False)]
    return now


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_records_open_whole(world, release):
    shutil.copytree(release, world.state.parent)
    world.cleanup.callback(read, world, "paper-trader stop")

    for reading, then in json.loads((release / "printed.json").read_text()).items():
        assert then and as_much_as(then, read(world, reading)) == then, reading

    world.model.play("Still here.")
    assert world.json("chat", *world.hosted, "Hello.")["text"] == "Still here."
