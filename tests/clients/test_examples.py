"""The manual's examples, run as they are written. Only the model's address and the session's name are changed."""

import importlib
import json
import re
import sys
from pathlib import Path

import click

from supervisor_clients.cli.main import cli
from supervisor_proto.runtime.client import Client, Turn
from tests.support.world import Command, calling, tool_results

REPOSITORY = Path(__file__).parents[2]


def example(world, page, language):
    """The page's first block in this language."""
    code = re.search(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / "reference" / page).read_text(), re.DOTALL)[1]
    return code.replace("http://127.0.0.1:11434/v1", world.model.base_url).replace('"demo"', f'"{world.session}"')


def test_the_python_example_runs_a_turn_in_ten_lines(warm):
    warm.model.play(calling("read_file", path="notes.txt"), "It greets you.")
    code = example(warm, "python.md", "python")

    output = Command(warm, [sys.executable, "-c", code]).finish().stdout

    assert output == "It greets you.\nTools: read_file\n"
    assert len(list(filter(None, code.splitlines()))) <= 10


def test_the_node_example_creates_a_session_streams_and_answers_approvals(warm):
    warm.model.play(calling("terminal", command="touch allowed"), calling("terminal", command="touch denied"))
    warm.model.play("Done.\x1b[2J")
    argv = ["node", REPOSITORY / "examples/node/client.js", warm.model.base_url, "scripted", "go"]

    output = Command(warm, argv, stdin="y\nn\n").finish().stdout

    assert "touch allowed\nAllow once?" in output and "Done.\ufffd[2J" in output and "COMPLETED" in output
    assert warm.git("status", "--short") == "?? allowed\n"
    assert "denied" in tool_results(warm.model.requests[-1])[-1]


def test_the_node_example_gets_a_goals_nudges_from_the_kernel(warm):
    warm.model.play("Done.", calling("write_file", path="made", content=""), "Now it is made.")
    argv = ["node", REPOSITORY / "examples/node/client.js", warm.model.base_url, "scripted", "Make it.", "cat made"]

    output = Command(warm, argv, stdin="y\n").finish().stdout

    assert output.index("Done.") < output.index("Sent back, 1 of") < output.index("Now it is made.")
    assert "No such file" in warm.model.requests[1].text


def test_the_bridge_example_creates_a_session(warm):
    frames = Command(warm, ["sh", "-c", example(warm, "bridge.md", "sh")]).finish().stdout.splitlines()

    ready, created, info = map(json.loads, frames)
    assert (created["result"]["session_id"], info["params"]["type"]) == (warm.session, "session.info")
    manual = (REPOSITORY / "docs" / "reference" / "bridge.md").read_text()
    assert [method for method in ready["params"]["payload"]["methods"] if f"`{method}`" not in manual] == []


def test_the_config_example_runs_a_turn_by_its_profile(warm):
    config = warm.home / ".config" / "agent-supervisor" / "config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(example(warm, "configuration.md", "toml"))
    warm.model.play("Hello.")

    assert warm.chat(engine=["--profile", "local"])["text"] == "Hello."
    assert warm.model.requests[0].body["model"] == "qwen3-coder"


def test_help_gives_an_example_for_each_command(warm):
    page = warm.run("--help").stdout
    for name in cli.list_commands(click.Context(cli)):
        assert re.search(rf"^ +\$ .*\b{name}\b", page, re.MULTILINE), name


def test_bash_completes_commands_flags_and_sessions(warm):
    warm.model.play("Hello.")
    warm.chat()
    script = """
        eval "$(agent-supervisor completion bash)"
        offer() {
            COMPREPLY=() COMP_WORDS=(agent-supervisor "$@") COMP_CWORD=$#
            _agent_supervisor_completion agent-supervisor && echo "${COMPREPLY[@]}"
        }
        offer gate; offer repl --auth; offer session show "$0"
    """
    offers = Command(warm, ["bash", "-c", script, warm.session[:-1]]).finish().stdout
    assert offers.split() == ["gateway", "--authority", warm.session]


def test_the_python_page_lists_all_that_is_public_and_each_name_imports():
    page = (REPOSITORY / "docs" / "reference" / "python.md").read_text()
    for module, names in re.findall(r"^\| `(supervisor_proto\.runtime\.\w+)` \| (.*) \|$", page, re.MULTILINE):
        assert all(hasattr(importlib.import_module(module), name) for name in re.findall(r"`(\w+)`", names))

    public = [name for kind in (Client, Turn) for name in vars(kind) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`{name}[`(]", page) and name != "close"] == []
