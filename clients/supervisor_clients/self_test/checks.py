"""Each check runs the real commands and then looks at the disk or the process table. Its docstring is its claim."""

import os
import shlex
import signal
import socket
from typing import Any

import click

from supervisor_clients.demo.stage import Stage
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.system import identity
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.common_pb2 import ProcessIdentity
from supervisor_proto.v1.lanes_pb2 import Lane

_TASK = "self-test"
# `sleep` and `sh` are among the programs whose environment macOS hides.
_LEAVES_A_CHILD = "sleep 600 & echo $! > {file}.new; mv {file}.new {file}"


def lane_exit(stage: Stage) -> None:
    """A lane's exit is seen, with its code."""
    _dispatch(stage, "exits", "sh", "-c", "sleep 0.2; exit 7")
    lane = _ended(stage, "exits")
    _expect(lane.state == board.FAILED and lane.exit_code == 7, f"It ended otherwise. {lane.reason}")


def lane_kill(stage: Stage) -> None:
    """A signal reaches a lane's worker, and a lane that is killed outright is seen to have died."""
    polite, outright = _dispatch(stage, "polite", "sleep", "600"), _dispatch(stage, "outright", "sleep", "600")
    identity.send_signal(polite.wrapper, signal.SIGTERM)
    for process in (outright.wrapper, outright.worker):
        identity.send_signal(process, signal.SIGKILL)
    _expect(_ended(stage, "polite").exit_code == 128 + signal.SIGTERM, "The worker did not get SIGTERM.")
    _expect(_ended(stage, "outright").state == board.DIED, "The killed lane is not DIED.")


def timeout(stage: Stage) -> None:
    """A timeout ends a command with its children, and the end of a turn ends what was left running."""
    script = [
        _terminal(f"{_LEAVES_A_CHILD.format(file='timed')}; wait", timeout=2),
        _terminal(_LEAVES_A_CHILD.format(file="left")),
        {"text": "Done."},
    ]
    stage.run("chat", *_engine(stage, script), "Run them.")
    for name in ("timed", "left"):
        _expect_ended(_child(stage, name), f"The {name} command's child is still running.")


def kernel_kill(stage: Stage) -> None:
    """After the kernel is killed a lane runs on, a running command is ended, and nothing is run twice."""
    lane = _dispatch(stage, "outlives", "sleep", "600")
    command = f"echo once >> ran; {_LEAVES_A_CHILD.format(file='cut')}; wait"
    engine = _engine(stage, [_terminal(command), {"text": "Not again."}])
    chat = stage.start("chat", "--session", "killed", *engine, "Run it.")
    stage.wait_until((stage.root / "cut").exists, "the command to start")
    child, kernel = _child(stage, "cut"), stage.client.kernel_status()
    assert kernel
    os.kill(kernel.pid, signal.SIGKILL)
    stage.finish(chat, exit_codes.OUTCOME_UNKNOWN)
    stage.run("chat", "--session", "killed", "Carry on.")
    _expect_ended(child, "The command outlived its turn.")
    _expect((stage.root / "ran").read_text() == "once\n", "The command ran twice.")
    _expect(_lane(stage, "outlives").state not in board.TERMINAL, "The lane did not outlive the kernel.")
    identity.send_signal(lane.wrapper, signal.SIGTERM)
    _ended(stage, "outlives")


def sandbox(stage: Stage) -> None:
    """A sandbox can write in its folder, and cannot write outside, read the home folder or reach a local port."""
    (stage.folder / "private.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        connect = f"bash -c ': > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        home = shlex.quote(str(stage.folder))
        command = f"touch {home}/escaped; cat {home}/private.txt > seen; {connect}; touch inside"
        stage.run("chat", "--sandbox", *_engine(stage, [_terminal(command), {"text": "Done."}]), "Try.")
        _expect((stage.root / "inside").exists(), "The command did not run.")
        _expect(not (stage.folder / "escaped").exists(), "It wrote outside its folder.")
        _expect((stage.root / "seen").read_text() == "", "It read the home folder.")
        try:
            server.accept()
        except BlockingIOError:
            return
        raise click.ClickException("It reached a port on this machine.")


def job(stage: Stage) -> None:
    """A job's fix is proven in a worktree, and merged."""
    (stage.root / "add.py").write_text("def add(a, b):\n    return a - b\n")
    (stage.root / "test_add.py").write_text("from add import add\n\nassert add(2, 2) == 4\n")
    stage.git("add", ".")
    stage.git("commit", "--quiet", "--message", "Add a failing test")
    fix = {"tool": "edit_file", "arguments": {"path": "add.py", "old_text": "a - b", "new_text": "a + b"}}
    engine = _engine(stage, [{"calls": [fix]}, {"text": "Fixed."}])
    stage.run("run", *engine, "--name", "fix", "--prove", "--check", "python -B test_add.py", "Fix add.")
    stage.run("job", "merge", "--proven")
    _expect("a + b" in (stage.root / "add.py").read_text(), "The fix was not proven and merged.")


ALL = [lane_exit, lane_kill, timeout, kernel_kill, sandbox, job]


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise click.ClickException(otherwise)


def _expect_ended(process: ProcessIdentity | None, otherwise: str) -> None:
    _expect(not process or identity.wait_for_exit(process, 5), otherwise)


def _child(stage: Stage, file: str) -> ProcessIdentity | None:
    return identity.identify(int((stage.root / file).read_text()))


def _terminal(command: str, **more: int) -> dict[str, Any]:
    return {"calls": [{"tool": "terminal", "arguments": {"command": command, **more}}]}


def _engine(stage: Stage, script: list[dict[str, Any]]) -> list[str]:
    return ["--base-url", stage.start_model(script), "--model", "scripted", "--authority", "full"]


def _dispatch(stage: Stage, name: str, program: str, *args: str) -> Lane:
    stage.run("--task", _TASK, "--lane", name, "--detach", "--exec", program, "--", *args, program="agent-dispatch")
    lane = _lane(stage, name)
    stage.end_afterwards(lane.worker)
    return lane


def _lane(stage: Stage, name: str) -> Lane:
    return next(lane for lane in stage.client.board(_TASK).lanes if lane.lane == name)


def _ended(stage: Stage, name: str) -> Lane:
    stage.wait_until(lambda: _lane(stage, name).state in board.TERMINAL, f"the end of the lane {name!r}")
    return _lane(stage, name)
