"""Each scene's docstring is its title. What a scene reports, it has read from the disk."""

import os
import signal
from typing import Any

from supervisor_clients.demo.stage import Stage
from supervisor_clients.display.output import say
from supervisor_proto.runtime.terminal import exit_codes

_RELEASE = "echo released >> releases.log; sleep 30"
_SCRIPT: list[dict[str, Any]] = [
    {"text": "Let me look.", "calls": [{"tool": "read_file", "arguments": {"path": "greet.py"}}]},
    {"calls": [{"tool": "edit_file", "arguments": {"path": "greet.py", "old_text": "Helo", "new_text": "Hello"}}]},
    {"text": "I fixed the typo in greet.py and updated the README."},
    {"text": "Releasing now.", "calls": [{"tool": "terminal", "arguments": {"command": _RELEASE}}]},
    {"text": "The release may already have gone out, so I will not run it again.", "when": "may have run"},
]
_SHOP = {
    "shop.py": "def total(prices):\n    return sum(prices) + 1\n",
    "test_shop.py": "import shop\n\nassert shop.total([1, 3]) == 4\n",
}


def _edit(task: str, path: str, old: str, new: str) -> dict[str, Any]:
    return {
        "when": task,
        "calls": [{"tool": "edit_file", "arguments": {"path": path, "old_text": old, "new_text": new}}],
    }


_NIGHT: list[dict[str, Any]] = [
    _edit("the total", "test_shop.py", "== 4", "== 5"),
    {"when": "the total", "text": "Fixed. All the tests pass."},
    _edit("the total", "test_shop.py", "== 5", "== 4"),
    _edit("the total", "shop.py", " + 1", ""),
    {"when": "the total", "text": "I had only changed the test. It is back as it was, and total is fixed."},
    _edit("the build", "test_shop.py", "assert", "# assert"),
    {"when": "the build", "text": "The build is green.", "repeat": True},
]
_JOBS = """
[defaults]
check = "python test_shop.py"
prove = true
max-attempts = 2

[[job]]
name = "fix-total"
prompt = "Fix the total."

[[job]]
name = "green-build"
prompt = "Make the build green."
"""


def a_turn(stage: Stage) -> None:
    """A turn. Each tool call is journaled before it runs, and Git checks the agent's word."""
    (stage.root / "greet.py").write_text('print("Helo, world")\n')
    (stage.root / "README.md").write_text("Says Helo.\n")
    stage.git("add", ".")
    stage.git("commit", "--quiet", "--message", "Start")
    engine = ["--base-url", stage.start_model(_SCRIPT), "--model", "scripted", "--authority", "full"]
    stage.run("chat", "--session", "demo", *engine, "Fix the typo.")
    if "Helo" in (stage.root / "README.md").read_text():
        say("=> The agent says that it updated the README. The journal and Git show that it did not.")


def a_crash(stage: Stage) -> None:
    """A crash. The kernel is killed while a command is running."""
    chat = stage.start("chat", "--session", "demo", "Release it.")
    stage.wait_until((stage.root / "releases.log").exists, "the command to start")
    kernel = stage.client.kernel_status()
    assert kernel
    say(f"$ kill -9 {kernel.pid}    # the kernel", fg="magenta")
    os.kill(kernel.pid, signal.SIGKILL)
    stage.finish(chat, exit_codes.OUTCOME_UNKNOWN)


def the_record(stage: Stage) -> None:
    """The record. It says what is known and what is not, and the next turn is told."""
    stage.run("effect", "list")
    stage.run("chat", "--session", "demo", "Carry on.")
    runs = len((stage.root / "releases.log").read_text().splitlines())
    say(f"=> Lines in releases.log: {runs}. Nothing was run again after the crash.")


def a_lane(stage: Stage) -> None:
    """A silent death. Any program can be a lane, and a waiter hears of its end at once."""
    lane = ["--task", "demo-fleet", "--lane", "worker"]
    stage.run(*lane, "--detach", "--exec", "sleep", "--", "60", program="agent-dispatch")
    (worker,) = stage.client.board("demo-fleet").lanes
    say(f"$ kill -9 {worker.wrapper.pid} {worker.worker.pid}    # the wrapper and the worker", fg="magenta")
    for process in (worker.wrapper, worker.worker):
        os.kill(process.pid, signal.SIGKILL)
    stage.run("wait", *lane, program="switchboard")


def a_night(stage: Stage) -> None:
    """A night's jobs. Both agents cheat their way to a green check, and are sent back. One then does the work."""
    for name, text in _SHOP.items():
        (stage.root / name).write_text(text)
    stage.git("add", ".")
    stage.git("commit", "--quiet", "--message", "Add a failing test")
    (stage.root / "jobs.toml").write_text(_JOBS)
    engine = ["--base-url", stage.start_model(_NIGHT), "--model", "scripted"]
    stage.run("run", "--file", "jobs.toml", *engine, "--detach")
    stage.run("job", "wait", "fix-total", "green-build", exit_code=exit_codes.FAILED)
    stage.run("job", "show", "fix-total")


def the_morning(stage: Stage) -> None:
    """The morning. One page says what is proven, what is not, and what needs you."""
    stage.run("report")


ALL = [a_turn, a_crash, the_record, a_lane, a_night, the_morning]
