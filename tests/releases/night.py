"""A release's jobs in every state that a night leaves, with their repository and worktrees, as one archive.

The record holds absolute paths and the model's address. Both have a fixed length, so they can be replaced byte for byte
wherever the archive is unpacked.
"""

import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import LIE, only_for
from tests.support.world import World, calling

ARCHIVE = "night.tar.gz"
# Each release's archive has its jobs' statuses in a file beside it.
STATUSES_FILE = "statuses.json"
_STATUSES = {
    "verified": "verified",
    "failed": "failed",
    "after-failed": "cancelled",
    "asking": "needs_you",
    "proven": "verified",
    "interrupted": "needs_you",
    "queued": "needs_you",
    "confined": "needs_you",
}


@contextmanager
def world_of_fixed_length(model, forks=None):
    with (
        tempfile.TemporaryDirectory(prefix="night-", dir="/tmp") as folder,
        World(Path(folder), model, forks=forks) as world,
    ):
        yield world


def honest_work(name):
    return only_for(f"<{name}>", calling("write_file", path=f"{name}.txt", content="done\n"), "It is written.")


def record(model, fixture):
    with world_of_fixed_length(model) as world:
        _leave_jobs(world)
        (world.folder / "origin.json").write_text(json.dumps([str(world.folder), model.origin]))
        with tarfile.open(fixture / ARCHIVE, "w:gz") as archive:
            for name in ("origin.json", "project", "state/state.db", "state/state.db.d/jobs", "state/worktrees"):
                archive.add(world.folder / name, name, filter=_without_samples)
        (fixture / STATUSES_FILE).write_text(json.dumps(_STATUSES, indent=2) + "\n")


def unpack(release, world):
    shutil.rmtree(world.root)
    with tarfile.open(release / ARCHIVE) as archive:
        archive.extractall(world.folder, filter="tar")
    then = json.loads((world.folder / "origin.json").read_text())
    now = [str(world.folder), world.model.origin]
    assert list(map(len, then)) == list(map(len, now))

    def moved(value):
        for old, new in zip(then, now, strict=True):
            value = value.replace(old.encode(), new.encode())
        return value

    for path in world.folder.rglob("*"):
        if path.is_symlink():
            target = moved(bytes(path.readlink()))
            path.unlink()
            os.symlink(target, path)
        elif path.is_file() and path != world.state and moved(content := path.read_bytes()) != content:
            path.write_bytes(moved(content))
    with closing(sqlite3.connect(world.state)) as database, database:
        database.create_function("moved", 1, moved)
        for table in ("jobs", "sessions", "attempts"):
            database.execute(f"UPDATE {table} SET body = moved(body)")


def _leave_jobs(world):
    # With our virtualenv on it, each job would keep links to the machine that made the archive.
    world.env["PATH"] = "/usr/bin:/bin"
    # Git would otherwise name this machine in its reflogs.
    world.env["EMAIL"] = "user@example.invalid"
    world.commit({".gitignore": ".env\n"})
    world.write({".env": "MODE=test\n"})
    own_commit = calling("terminal", command="echo own > own.txt && git add own.txt && git commit -m 'Its own'")
    world.model.play(
        *honest_work("verified"),
        *honest_work("proven"),
        *only_for("<confined>", own_commit, Reply(hold=True)),
        *only_for("<failed>", LIE, LIE),
        *only_for("<asking>", "I cannot tell which is meant. Should it be short or long? That is your decision."),
        *only_for("<interrupted>", calling("write_file", path="half.txt", content="half\n"), Reply(hold=True)),
    )

    def queue(name, *flags):
        flags = ["--copy", ".env", "--setup", "echo built > built.out", "--check", f"cat .env {name}.txt", *flags]
        world.run("run", *world.hosted, "--detach", "--name", name, *flags, f"Write the file, <{name}>.")

    queue("verified")
    queue("failed")
    queue("after-failed", "--after", "failed")
    queue("asking")
    queue("proven", "--sandbox", "--prove")
    world.run("job", "wait", "verified", "failed", "after-failed", "asking", "proven", exit_code=1)
    queue("interrupted")
    queue("queued", "--after", "interrupted")
    queue("confined", "--sandbox", "--authority", "full")
    for marker in ("<interrupted>", "<confined>"):
        world.model.wait_until(lambda marker=marker: sum(marker in each.text for each in world.model.requests) == 2)
    world.kill("kernel")
    assert {job["name"]: job["status"] for job in world.json("job", "list")} == _STATUSES
    world.run("kernel", "stop")


def _without_samples(member):
    member.uname = member.gname = ""
    return None if member.name.endswith(".sample") else member
