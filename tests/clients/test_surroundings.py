"""Commands that are started where their folder or their streams are of no use."""

import pytest

from tests.support.world import Command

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
        ("agent-supervisor protos >&- && paper-trader stop --json >&-", 0, ""),
    ],
)
def test_it_is_said_in_a_line_or_two(warm, line, exit_code, words):
    said = Command(warm, ["bash", "-c", line, "bash", *warm.hosted]).finish(exit_code).stderr

    assert words in said
    assert len(said.splitlines()) <= 2
