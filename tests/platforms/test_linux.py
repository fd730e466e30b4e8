"""Pythons and systems that lack something, and the self-test that would show it."""

import errno
import os
import select
import subprocess

import pytest

from supervisor_proto.runtime.system import identity
from tests.support.world import PATIENCE_S, calling, is_running


def refuse(pid):
    raise OSError(errno.ENOSYS, "Function not implemented")


@pytest.mark.parametrize("lacking", ["Python", "the system"])
def test_an_exit_is_heard_without_pidfd_open(monkeypatch, lacking):
    if lacking == "Python":
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    else:
        monkeypatch.setattr(os, "pidfd_open", refuse, raising=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        descriptor = identity.exit_descriptor(identity.identify(process.pid))
        assert not select.select([descriptor], [], [], 0)[0]

        process.stdin.close()

        assert select.select([descriptor], [], [], PATIENCE_S)[0]
        os.close(descriptor)


def test_a_turn_ends_what_a_command_left_running_with_no_environment(warm):
    command = (
        "env -i sh -c 'echo $$ > left.new; mv left.new left; exec sleep 600' & until [ -e left ]; do sleep 0.02; done"
    )
    warm.model.play(calling("terminal", command=command), "Done.")

    warm.chat("--authority", "full")

    assert not is_running(int((warm.root / "left").read_text()))


def test_the_self_test_reports_each_check_and_a_failure_names_no_folder(world):
    (world.bin / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
    (world.bin / "bwrap").chmod(0o755)

    report = world.run("doctor", "--self-test", exit_code=1).stdout

    assert "5 of 6 passed" in report and "#### Failed: sandbox" in report and "No permissions" in report
    assert str(world.folder) not in report and not world.state.exists()
    assert list((world.folder / "tmp").iterdir()) == []
