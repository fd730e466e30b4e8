"""Each scene's docstring is its title. What a scene reports, it has read from the disk."""

import os
import signal
from typing import Any

from supervisor_clients.cli import exit_codes
from supervisor_clients.cli.output import say
from supervisor_clients.demo.stage import Stage

_RELEASE = "echo released >> releases.log; sleep 30"
_SCRIPT: list[dict[str, Any]] = [
    {"text": "Let me look.", "calls": [{"tool": "read_file", "arguments": {"path": "greet.py"}}]},
    {"calls": [{"tool": "edit_file", "arguments": {"path": "greet.py", "old_text": "Helo", "new_text": "Hello"}}]},
    {"text": "I fixed the typo in greet.py and updated the README."},
    {"text": "Releasing now.", "calls": [{"tool": "terminal", "arguments": {"command": _RELEASE}}]},
    {"text": "The release may already have gone out, so I will not run it again.", "when": "may have run"},
]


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


ALL = [a_turn, a_crash, the_record]
