"""A job on a repository of 20,000 files, beside the same worktree, commit and check by hand."""

import subprocess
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

        times = interleaved(7, ours=timed(ours), by_hand=timed(by_hand))
        yield Figure("A job on 20,000 files", "ms", times["ours"], {"by hand": times["by_hand"]})
