"""Git evidence, from real repositories."""

import os
import shutil

import pytest

from supervisor_agents.git.evidence import capture_baseline, compare_with_baseline
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.git_pb2 import ChangeKind
from supervisor_proto.v1.tool_host_pb2 import Workspace


@pytest.fixture
def watch(world):
    """Take a baseline now, and return a function that compares with it."""

    def start(root=world.root, **variables):
        environment = Environment(variables={name: value.encode() for name, value in (world.env | variables).items()})
        private = [os.fsencode(root / "state.db.d")]
        workspace = Workspace(root=str(root), environment=environment, private_paths=private, attempt_id="test")
        baseline = capture_baseline(workspace)
        return lambda: compare_with_baseline(workspace, baseline) if baseline.in_repository else baseline

    return start


def changes(evidence):
    assert not evidence.error
    return {change.path: word(ChangeKind, change.kind) for change in evidence.changes}


def test_it_shows_what_changed_in_a_tree_that_was_already_dirty(world, watch):
    world.commit(
        dict.fromkeys(["again", "left", "reverted", "gone", "mode", "moved"], "committed\n") | {".gitignore": "*.o"}
    )
    world.write(dict.fromkeys(["again", "left", "reverted", "scratch"], "dirty 1\n"))
    compare = watch()

    world.write({"again": "dirty 2\n", "left": "dirty 1\n", "reverted": "committed\n", "new/a b\udcff": "x"})
    world.write({"x.o": "ignored", "state.db.d/log": "ours"})
    (world.root / "gone").unlink()
    (world.root / "scratch").unlink()
    (world.root / "mode").chmod(0o755)
    world.git("mv", "moved", "there")
    evidence = compare()

    assert changes(evidence) == {
        **dict.fromkeys(["again", "reverted", "mode"], "modified"),
        **dict.fromkeys(["gone", "scratch", "moved"], "deleted"),
        **dict.fromkeys(["new/a b\\xff", "there"], "added"),
    }
    assert {change.path for change in evidence.changes if change.was_dirty} == {"again", "reverted", "scratch"}


def test_it_shows_commits_and_their_files_under_the_root_only(world, watch):
    world.commit({"sub/old": "1"})
    world.write({"sub/already": "only committed, not changed"})
    compare = watch(world.root / "sub")

    world.commit({"sub/old": "2", "sub/new": "x", "elsewhere": "x"})
    evidence = compare()

    assert changes(evidence) == {"old": "modified", "new": "added"}
    assert [(commit.id, commit.subject) for commit in evidence.commits] == [(evidence.head_after, "Add files")]


def test_a_first_commit_and_a_root_outside_git_are_fine(world, watch):
    shutil.rmtree(world.root / ".git")
    assert not watch()().in_repository

    world.git("init", "--quiet")
    compare = watch()
    world.commit({"first": "x"})
    assert changes(compare()) == {"first": "added"}


def test_it_runs_nothing_that_the_repository_configures_and_leaves_the_index_alone(world, watch):
    trap = world.folder / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {world.folder}/sprung\ncat\n")
    trap.chmod(0o755)
    world.commit({".gitattributes": "*.txt filter=a=b diff=x\n", "same.txt": "same\n"})
    (world.root / ".git/hooks").mkdir(exist_ok=True)
    (world.root / ".git/hooks/post-index-change").symlink_to(trap)
    for key in ["core.fsmonitor", "diff.external", "diff.x.textconv", "filter.a=b.clean", "core.pager"]:
        world.git("config", key, str(trap))
    index = (world.root / ".git/index").read_bytes()

    compare = watch(GIT_INDEX_FILE="/no/such/index")
    world.write({"notes.txt": "HELLO\n", "same.txt": "same\n"})

    assert changes(compare()) == {"notes.txt": "modified"}
    assert (world.root / ".git/index").read_bytes() == index
    assert not (world.folder / "sprung").exists()
    world.git("-c", "core.fsmonitor=", "--no-optional-locks", "status")
    assert (world.folder / "sprung").exists(), "plain git should have run the filter"


def test_too_many_changes_are_cut_and_a_broken_repository_is_reported(world, watch):
    compare = watch()
    world.write({f"many/{n}": "" for n in range(limits.GIT_PATHS + 1)})
    evidence = compare()
    assert (len(evidence.changes), evidence.truncated) == (limits.GIT_PATHS, True)

    (world.root / ".git/index").write_text("nonsense")
    assert "`git status` failed" in compare().error
