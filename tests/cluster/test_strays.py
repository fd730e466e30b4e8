"""Ignored files between a job's two worktrees, with no cluster: a second job stands in for the node's."""

import re
from pathlib import Path

import pytest

from supervisor_agents.cluster.transfer import packing, unpacking
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.v1.nodes_pb2 import CARGO_STRAYS, PackRequest, Side, UnpackRequest


class Sides:
    def __init__(self, project):
        project.commit("printf '.env\\nout\\n' > .gitignore")
        project.sh("echo copied > .env")
        self.home, self.node = project.job(copy=[".env"]), project.job(copy=[".env"])

    def come_home(self, script):
        """The remarks, once the agent has run the script on the node and its files have come home."""
        self.node.agent(script)
        return self._send(self.node, self.home)

    def go_out(self):
        self.home.commit()
        self._send(self.home, self.node)

    def _send(self, sender, receiver):
        parcel = sender.project.folder / "parcel"
        request = PackRequest(side=Side(is_node=sender is self.node), cargo=CARGO_STRAYS)
        packing.pack(worktree_of(sender), request, parcel)
        side = Side(is_node=receiver is self.node)
        unpacked = unpacking.unpack(worktree_of(receiver), UnpackRequest(side=side), parcel)
        assert not unpacked.is_partial
        return list(unpacked.remarks)


def worktree_of(job):
    return Worktree(job.workspace(job.folder, job.project.env), job.place)


@pytest.fixture
def sides(project):
    return Sides(project)


def test_files_that_nobody_edited_at_home_follow_the_nodes(sides):
    sides.come_home("echo one | tee out > .env")

    assert sides.come_home("echo two | tee out > .env") == []
    assert sides.home.sh("cat out .env") == "two\ntwo"


@pytest.mark.parametrize(
    ("by_hand", "mine", "by_agent", "theirs"),
    [
        ("echo mine > .env", ".env", "echo theirs > .env", ".env"),
        ("echo mine > out", "out", "echo theirs > out", "out"),
        ("mkdir out; echo mine > out/a", "out/a", "echo theirs > out", "out"),
        ("echo mine > out", "out", "mkdir out; echo theirs > out/a", "out/a"),
    ],
)
def test_when_both_changed_a_file_the_persons_stays_and_the_nodes_is_kept(sides, by_hand, mine, by_agent, theirs):
    sides.home.sh(by_hand)

    (remark,) = sides.come_home(by_agent)

    kept = Path(re.search(r"are in (.*)\.$", remark)[1])
    assert (sides.home.sh(f"cat {mine}"), (kept / theirs).read_text()) == ("mine", "theirs\n")
    assert sides.come_home(":") == [remark]
    with pytest.raises(WrongStatus, match=r"never committed|no commit holds"):
        sides.home.clean()
    sides.home.sh("rm -rf .env out")
    with pytest.raises(WrongStatus, match="a node's versions"):
        sides.home.clean()


def test_an_edit_at_home_outlasts_an_unchanged_file_and_then_the_agent_builds_on_it(sides):
    sides.come_home("echo one > out")
    sides.home.sh("echo mine >> out")

    assert sides.come_home(":") == []
    assert sides.home.sh("cat out") == "one\nmine"

    sides.go_out()
    assert sides.come_home("echo two >> out") == []
    assert sides.home.sh("cat out") == "one\nmine\ntwo"
