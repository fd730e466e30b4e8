"""A job on a repository of 20,000 files, beside the same worktree, commit and check by hand."""

import random
import subprocess
import time
import uuid

from tests.benchmarks.figures import Figure, interleaved, timed, user
from tests.support.jobs import CHECK, FILES, FIX, FIXED

FOLDERS, FILES_IN_EACH = 200, 100


def fill(world):
    text = "def value():\n    return {}\n" + "# A line of the usual length, for a file of the usual size.\n" * 40
    for folder in range(FOLDERS):
        world.write(
            {f"src/part{folder}/m{number}.py": text.format((folder, number)) for number in range(FILES_IN_EACH)}
        )
    # Or the commit would start one in the background.
    world.git("config", "gc.auto", "0")
    world.commit(FILES)
    world.git("gc", "--quiet")


def wait_out_the_second():
    time.sleep(1.02 - time.time() % 1)


def measure():
    with user() as world:
        fill(world)

        def ours():
            world.model.play(FIX, "Fixed.")
            assert world.json("run", *world.hosted, "--check", CHECK, "Fix add.")["status"] == "verified"

        def by_hand():
            name = uuid.uuid4().hex
            worktree = world.folder / name
            world.git("worktree", "add", "--quiet", "-b", name, worktree)
            (worktree / "add.py").write_text(FIXED)
            world.git("-C", worktree, "add", "--all")
            world.git("-C", worktree, "commit", "--quiet", "--message", "Fix add")
            subprocess.run(CHECK, shell=True, cwd=worktree, env=world.env, check=True)

        def with_the_same_care():
            """The floor: no process of ours, and only the looks and waits that a true result needs."""
            name = uuid.uuid4().hex
            worktree = world.folder / name
            world.git("-c", "checkout.workers=0", "worktree", "add", "--quiet", "-b", name, worktree)
            wait_out_the_second()
            (world.root / ".git/worktrees" / name / "index").touch()
            subprocess.run(CHECK, shell=True, cwd=worktree, env=world.env, capture_output=True)
            world.git("-C", worktree, "status", "--porcelain")
            (worktree / "add.py").write_text(FIXED)
            world.git("-C", worktree, "add", "--all")
            world.git("-C", worktree, "commit", "--quiet", "--message", "Fix add")
            subprocess.run(CHECK, shell=True, cwd=worktree, env=world.env, check=True)
            wait_out_the_second()
            world.git("-C", worktree, "status", "--porcelain")

        def at_any_moment(work):
            """Each contender would otherwise begin at the same point of a second, and always wait as long."""
            return lambda: time.sleep(chance.random()) or timed(work)()

        chance = random.Random(0)
        contenders = {"ours": ours, "by hand": by_hand, "with the same care": with_the_same_care}
        times = interleaved(9, **{name: at_any_moment(work) for name, work in contenders.items()})
        yield Figure("A job on 20,000 files", "ms", times.pop("ours"), times)
