"""What is written for macOS, against stand-ins. They are real Linux processes, seen as macOS would show them.

Each stand-in names the source of the behaviour that it copies.
"""

import ast
import inspect
import json
import os
import select
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from supervisor_clients.dispatch import shim
from supervisor_proto.runtime.system import identity, processes, tagged_shell
from supervisor_proto.runtime.system.environment import ATTEMPT_TAG
from supervisor_proto.runtime.system.platforms import linux, macos
from tests.support.world import PATIENCE_S, eventually, is_running


class Mac:
    clock_step_s = 0
    going = frozenset()


@pytest.fixture
def mac(monkeypatch):
    mac = Mac()

    class Process(psutil.Process):
        def environ(self):
            # psutil issue 2854.
            if self.pid in mac.going:
                raise SystemError("<built-in function proc_environ> returned a result with an exception set")
            # psutil issue 2084: sysctl leaves out the environment of a program that the system protects.
            return {} if self.name() in ("sh", "bash", "sleep") else super().environ()

        def create_time(self):
            # `adjust_proc_create_time` in psutil's _psosx.py.
            return super().create_time() + mac.clock_step_s

    class Queue:
        """kqueue(2): EVFILT_PROC with NOTE_EXIT makes it readable at the exit. Adding an absent process gives ESRCH."""

        descriptor = None

        def control(self, changes, most_events):
            ((pid, *wanted),) = changes
            assert wanted == ["EVFILT_PROC", "EV_ADD", "NOTE_EXIT"] and most_events == 0
            self.descriptor = linux.open_exit_descriptor(pid)

        def fileno(self):
            return self.descriptor

        def close(self):
            if self.descriptor is not None:
                os.close(self.descriptor)

    names = {"KQ_FILTER_PROC": "EVFILT_PROC", "KQ_EV_ADD": "EV_ADD", "KQ_NOTE_EXIT": "NOTE_EXIT"}
    monkeypatch.setattr(macos, "select", SimpleNamespace(kqueue=Queue, kevent=lambda *fields: fields, **names))
    monkeypatch.setattr(macos, "boot_id", lambda: "one boot")
    monkeypatch.setattr(psutil, "Process", Process)
    for module in (identity, processes):
        monkeypatch.setattr(module, "system", macos)
    return mac


@pytest.fixture
def start():
    started = []

    def start(argv, **options):
        started.append(subprocess.Popen(argv, start_new_session=True, stdout=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def start_tagged(start, command):
    tags = {ATTEMPT_TAG: uuid.uuid4().hex}
    shell = start(tagged_shell.around(["bash", "-c", command], tags), env=os.environ | tags)
    return shell, int(shell.stdout.readline()), tags[ATTEMPT_TAG]


def test_both_platforms_have_the_same_names():
    def offered(module):
        own = {name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__}
        return {name for name in own | set(filter(str.isupper, vars(module))) if len(name) > 1 and name[0] != "_"}

    assert offered(linux) == offered(macos) - {"TYPE_CHECKING"}


def test_psutil_still_has_the_unshifted_start_time_on_macos():
    source = ast.parse(Path(psutil.__file__).with_name("_psosx.py").read_text())
    (method,) = (node for node in ast.walk(source) if getattr(node, "name", "") == "create_time")

    assert [argument.arg for argument in method.args.args] == ["self", "monotonic"]
    assert "self._proc = " in inspect.getsource(psutil.Process)


def test_a_process_is_still_itself_after_the_clock_has_moved_and_its_end_is_heard(mac, start):
    sleeper = start(["sleep", "600"])
    known = identity.identify(sleeper.pid)

    mac.clock_step_s = 3600
    assert identity.is_running(known) and not identity.wait_for_exit(known, 0)
    descriptor = identity.exit_descriptor(known)
    sleeper.kill()

    assert select.select([descriptor], [], [], PATIENCE_S)[0]
    os.close(descriptor)
    assert not identity.is_running(known), "a zombie has ended"


def test_apples_programs_are_ended_though_their_environment_is_hidden(mac, start):
    shell, child, tag = start_tagged(start, "sleep 600 & echo $!; wait")
    bystander = start(["sh", "-c", "echo; sleep 600; :", f"{ATTEMPT_TAG}={tag}"])
    bystander.stdout.readline()
    mac.going = {os.getppid(), child}

    assert processes.end_tagged([tag]) == 3

    assert shell.wait(PATIENCE_S) == -signal.SIGKILL and not is_running(child)
    assert bystander.poll() is None
    os.killpg(bystander.pid, signal.SIGKILL)


def test_what_a_command_leaves_running_is_found_by_its_session(mac, start):
    shell, child, tag = start_tagged(start, "sleep 600 & echo $!")
    shell.wait(PATIENCE_S)
    assert processes.end_tagged([tag]) == 0, "no tag leads to it"

    processes.end_tagged([], also=processes.untagged_in_session(shell.pid))

    assert not is_running(child)


def test_the_wrapper_sees_its_worker_end(start, tmp_path):
    wrapper = start([sys.executable, Path(__file__).with_name("wrapper_on_a_mac.py"), shim.__file__], cwd=tmp_path)

    eventually(lambda: wrapper.poll() is not None, "the wrapper to end")

    assert wrapper.returncode == json.loads((tmp_path / "exit.json").read_text())["exit_code"] == 7
