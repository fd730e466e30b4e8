"""The record can be got back, and its loss is never silent."""

import os
import re
import shlex
import shutil
import sqlite3
from contextlib import closing

from supervisor_agents.scripted.script import Reply
from supervisor_kernel.db import schema
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server import state_file
from supervisor_proto.runtime.system.paths import StatePaths
from tests.support.jobs import CHECK, FIX
from tests.support.world import calling, eventually


def findings(world):
    return [(each["name"], each["detail"]) for each in world.json("doctor", exit_code=None) if each["status"] != "ok"]


def test_a_copy_made_in_mid_job_is_restored_and_nothing_is_run_again(own_jobs):
    world, copy, ran = own_jobs.world, own_jobs.world.folder / "copy.db", own_jobs.world.folder / "ran"
    waiting = calling("terminal", command=f"echo once >> {ran}; until [ -e {copy} ]; do sleep 0.02; done")
    world.model.play(Reply(text="Wait.", calls=waiting.calls), FIX, Reply(text="Done.", hold=True))
    job = world.json("run", *world.hosted, "--authority", "full", "--check", CHECK, "--detach", "Fix.")
    eventually(ran.exists)

    world.run("backup", copy)
    world.model.wait_for_requests(3)
    assert "are running" in world.refusal("restore", copy)
    world.model.release()
    assert own_jobs.settled(job)["status"] == "verified"
    world.model.play(FIX, "Done.")
    later = own_jobs.run("--name", "later")
    cursor, requests = world.json("events")[-1]["seq"], len(world.model.requests)

    restored = world.json("restore", copy)

    (shown,) = world.json("job", "list")
    assert (shown["status"], "restored from a copy" in shown["reason"]) == ("needs_you", True)
    assert [each["status"] for each in world.json("effect", "pending")] == ["outcome_unknown"]
    assert (ran.read_text(), len(world.model.requests)) == ("once\n", requests)
    assert world.json("events", "--cursor", cursor), "a cursor from before still hears what happens"
    assert copy.stat().st_mode & 0o077 == 0
    unknown = [each for each in findings(world) if each[0].startswith("unknown")]
    assert unknown == [
        ("unknown worktree", later["worktree"]),
        ("unknown branch", f"{later['branch']} in {world.root}"),
    ]

    world.run("restore", restored["replaced"])
    assert [each["status"] for each in world.json("job", "list")] == ["verified"] * 2


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 8192)


def test_a_lost_record_is_named_by_every_command_with_the_way_back(own_jobs):
    world = own_jobs.world
    world.model.play(FIX, "Done.")
    own_jobs.run()
    # A second record in the folder may start afresh, and does not hide the loss of the first.
    for verb in ("start", "stop"):
        world.run("--state", world.state.with_name("other.db"), "kernel", verb)
    harms = [
        ("has been emptied", lambda: world.state.write_bytes(b"")),
        ("is missing", world.state.unlink),
        ("is damaged", lambda: overwrite(world.state, 0)),
        ("is damaged", lambda: overwrite(world.state, 8192)),
    ]
    for cause, harm in harms:
        world.client.stop_kernel()
        harm()

        commands = [["chat", *world.hosted, "Hi."], ["job", "list"], ["status"]]
        (refusal,) = {world.refusal(*command) for command in commands}

        assert cause in refusal
        world.run(*shlex.split(re.search("`agent-supervisor (.*?)`", refusal)[1]))
        assert [each["status"] for each in world.json("job", "list")] == ["verified"]

    world.run("restore", "--empty")
    assert world.json("job", "list") == []


def test_what_is_no_good_copy_is_refused_and_nothing_is_overwritten(world):
    world.model.play("Hello.")
    world.chat()
    good, plain, damaged, foreign = (world.folder / name for name in ("good", "plain", "damaged", "foreign"))
    shutil.copy(world.state, plain)
    world.run("backup", good)
    world.run("backup", good)
    overwrite(shutil.copy(good, damaged), 8192)
    with closing(sqlite3.connect(foreign)) as other:
        other.execute("CREATE TABLE theirs (x)")

    causes = {plain: "-wal file", damaged: "is damaged", foreign: "another program's", world.folder / "no": "no file"}
    for path, cause in causes.items():
        assert cause in world.refusal("restore", path)
    for path, cause in {foreign: "not an earlier copy", world.state: "in use"}.items():
        assert cause in world.refusal("backup", path)
    assert "No such file" in world.refusal("backup", world.folder / "no" / "copy", exit_code=None)
    assert world.messages() == [("user", "go"), ("assistant", "Hello.")]
    assert list(StatePaths(world.state).folder.glob("restoring*")) == []


def test_a_copy_is_made_before_an_upgrade_and_daily_and_a_few_are_kept(world):
    world.state.parent.mkdir()
    state_file.open_writer(world.state, schema.OWNER, schema.migrations()[:5]).close()
    backups = StatePaths(world.state).backups
    backups.mkdir(parents=True)
    for day in range(limits.BACKUPS_KEPT):
        (old := backups / f"daily-{day}.db").touch()
        os.utime(old, (day, day))
    world.model.play("Hello.", "Again.")

    for _ in range(2):
        world.chat()
        world.client.stop_kernel()

    (before_upgrade,) = backups.glob("before-upgrade-*")
    with closing(sqlite3.connect(before_upgrade)) as copy:
        assert copy.execute("PRAGMA user_version").fetchone() == (5,)
    sizes = {path.name: path.stat().st_size for path in backups.glob("daily-*")}
    assert len(sizes) == limits.BACKUPS_KEPT and "daily-0.db" not in sizes and sum(map(bool, sizes.values())) == 1
