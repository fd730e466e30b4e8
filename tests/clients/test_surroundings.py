"""Commands that are started where their folder, their streams or their state file are of no use."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.world import Command, calling, eventually

IN_A_DELETED_FOLDER = "mkdir gone && cd gone && rmdir ../gone && "


@pytest.mark.parametrize(
    ("line", "exit_code", "words"),
    [
        (IN_A_DELETED_FOLDER + "agent-supervisor chat --root . go", 2, "no longer exists"),
        (IN_A_DELETED_FOLDER + 'agent-supervisor chat "$@" go', 2, "current folder"),
        (IN_A_DELETED_FOLDER + "paper-trader --state paper.db list", 2, "no longer exists"),
        ('agent-supervisor --state "$UNSET" kernel status', 2, "path is empty"),
        ("agent-supervisor chat - <&-", 2, "prompt is empty"),
        ("agent-supervisor protos 1</dev/null", 1, "output failed"),
        ("paper-trader stop 1</dev/null", 1, "output failed"),
        ("agent-supervisor effect resolve 3f2a", 2, "applied, not-applied"),
        ("agent-supervisor protos >&- && paper-trader stop --json >&-", 0, ""),
    ],
)
def test_it_is_said_in_a_line_or_two(warm, line, exit_code, words):
    said = Command(warm, ["bash", "-c", line, "bash", *warm.hosted]).finish(exit_code).stderr

    assert words in said
    assert len(said.splitlines()) <= 2


@pytest.mark.parametrize("program", ["agent-supervisor events", "paper-trader list"])
def test_nothing_is_left_beside_a_state_file_that_is_refused(warm, program):
    with closing(sqlite3.connect(warm.root / "theirs.db")) as database:
        database.execute("CREATE TABLE theirs (x)")
    before = set(warm.root.iterdir())
    program, verb = program.split()

    assert "not a database" in warm.refusal(verb, "--state", "notes.txt", program=program)
    assert "another program's" in warm.refusal(verb, "--state", "theirs.db", program=program)

    assert set(warm.root.iterdir()) == before


def test_chat_prints_its_json_when_no_kernel_can_follow_the_one_that_died(world):
    world.model.play(calling("terminal", command="true"))
    chat = world.start_chat("--authority", "ask")
    eventually(lambda: "Waiting." in chat.stderr)
    (lock := world.client.paths.lock("kernel")).unlink()
    lock.mkdir()

    world.kill("kernel")

    assert chat.finish(exit_code=4).json["status"] == "outcome_unknown"
