"""What each release stored must open whole, and print at least what it printed then."""

import json
import shutil
from pathlib import Path

import pytest

from tests.releases import night
from tests.releases.record import KEEP_ALL, read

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


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_jobs_can_be_resumed_merged_and_cleaned(model, forks, release):
    with night.world_of_fixed_length(model, forks) as world:
        night.unpack(release, world)
        world.env |= KEEP_ALL
        statuses = json.loads((release / night.STATUSES_FILE).read_text())
        assert {job["name"]: job["status"] for job in world.json("job", "list")} == statuses
        model.play(*(reply for name in statuses for reply in night.honest_work(name)))

        world.run("job", "resume", "--all")
        world.run("job", "reply", "asking", "Short.")
        world.run("job", "resume", "failed")
        world.run("job", "wait", "failed")
        world.run("job", "wait", *statuses)
        for name in statuses:
            assert world.json("job", "merge", name)["status"] == "merged"

        written = {f"{name}.txt" for name in statuses}
        # The agent had committed this in its sandbox when the kernel died.
        written |= {"own.txt"} if "confined" in statuses else set()
        assert set(world.git("ls-files").split()) == {".gitignore", "notes.txt", "half.txt", *written}
        assert world.json("job", "clean") == {"removed": list(statuses), "kept": {}}
