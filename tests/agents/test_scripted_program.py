"""The scripted model as a program."""

import subprocess
import sys


def test_help_gives_the_usage_and_is_not_read_as_a_script():
    command = [sys.executable, "-m", "supervisor_agents.scripted", "--help"]

    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr

    assert said.startswith("python -m supervisor_agents.scripted SCRIPT.json")
