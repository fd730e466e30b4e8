"""A full disk, a frozen service, and a client that stops reading."""

import os
import resource
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.fleet import GATED, Fleet
from tests.support.world import calling, eventually, is_running


@pytest.fixture
def full_disk(world):
    """A small file system where the tests have a namespace to mount one in. Elsewhere, a limit on file size."""
    folder, can_mount = world.state.parent, os.environ.get("AGENT_SUPERVISOR_ISOLATION") == "namespaces"
    folder.mkdir()
    if can_mount:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)

    @contextmanager
    def filled():
        kernel = psutil.Process(world.pid_of("kernel"))
        if can_mount:
            with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
                while ballast.write(bytes(1 << 20)):
                    pass
        else:
            kernel.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        try:
            yield
        finally:
            (folder / "ballast").unlink(missing_ok=True)
            kernel.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    return filled


def test_on_a_full_disk_nothing_runs_unjournaled_and_it_recovers(world, full_disk):
    fleet, model = Fleet(world), world.model
    lane = fleet.detach("early", GATED)
    model.play(calling("terminal", command="touch ran").model_copy(update={"hold": True}), "Back.")
    chat = world.start_chat("--authority", "full")
    model.wait_for_requests(1)
    kernel = world.pid_of("kernel")

    with full_disk():
        model.release()
        assert "Could not write" in world.refusal("chat", *world.hosted, "another", exit_code=1)
        assert "could not be recorded" in fleet.start("late", "touch", "ran").finish(2).stderr
        world.write({"go": "3"})
        eventually(lambda: not is_running(lane["pid"]))
        eventually(lambda: not model.requests[0].is_open)
        assert world.json("session", "show", world.session)["messages"] == []

    assert "Could not write" in chat.finish(1).json["error"]
    assert not (world.root / "ran").exists() and len(model.requests) == 1
    assert fleet.reaches("early", "FAILED")["exit_code"] == 3
    assert world.chat()["text"] == "Back." and world.pid_of("kernel") == kernel


def test_a_frozen_tool_host_is_killed_and_its_command_is_unknown(warm):
    warm.model.play(calling("terminal", command="touch began; sleep 600"), "Again.")
    chat = warm.start_chat("--authority", "full")
    eventually((warm.root / "began").exists)
    frozen = psutil.Process(warm.pid_of("tool-host"))

    frozen.suspend()
    warm.run("session", "interrupt", warm.session)

    assert chat.finish(4).json["effects"][0]["status"] == "outcome_unknown"
    assert not is_running(frozen.pid) and not warm.attempt_processes()
    assert warm.chat()["text"] == "Again."


def test_a_client_that_stops_reading_holds_nobody_up_and_loses_nothing(warm):
    flood = "0123456789abcde\n" * (1 << 19)
    pieces = [{"choices": [{"delta": {"content": flood[at : at + 65536]}}]} for at in range(0, len(flood), 65536)]
    warm.model.play(
        calling("list_files").model_copy(update={"hold": True}), Reply(events=[*pieces, "data: [DONE]"]), "Hi."
    )
    chat = warm.start("chat", "--session", warm.session, *warm.hosted, "go")
    warm.model.wait_for_requests(1)

    psutil.Process(chat.process.pid).suspend()
    warm.model.release()

    eventually(lambda: warm.client.get_session(warm.session).message_count)
    assert warm.json("chat", *warm.hosted, "another")["text"] == "Hi."
    psutil.Process(chat.process.pid).resume()
    assert chat.finish().stdout == flood


def test_a_kernel_that_was_frozen_does_not_blame_the_engine(warm):
    warm.model.play(Reply(text="Worth the wait.", hold=True))
    chat = warm.start_chat("--lease", "2")
    warm.model.wait_for_requests(1)
    kernel = psutil.Process(warm.pid_of("kernel"))

    kernel.suspend()
    # The freeze is the input: twice the lease.
    time.sleep(4)
    kernel.resume()
    warm.model.release()

    assert chat.finish().json["text"] == "Worth the wait."
