"""The rules of the source's layout that import-linter cannot state."""

import ast
import re
from collections import Counter
from pathlib import Path

from supervisor_agents.drivers.preset import Preset
from supervisor_agents.vendors import registry

TOP = Path(__file__).resolve().parents[2]
AGENTS = TOP / "agents" / "supervisor_agents"
STARTS_A_PROCESS = re.compile(
    r"(.*\.)?(Popen|(create_)?subprocess_(exec|shell)|spawn_agent_process|ProcessPoolExecutor|multiprocessing)"
    r"|subprocess\.(run|call|check_\w+|get\w*output)|(os|pty)\.(system|popen|fork\w*|exec\w+|(posix_)?spawn\w*)"
)


def dotted_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            yield ast.unparse(node)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_only_the_launcher_and_the_git_runner_start_a_process():
    starters = {
        str(path.relative_to(AGENTS))
        for path in AGENTS.rglob("*.py")
        if any(map(STARTS_A_PROCESS.fullmatch, dotted_names(path.read_text())))
    }

    # On a cluster's node there is no kernel to start our own services.
    of_a_node = {"cluster/actor.py", "cluster/node.py"}
    assert starters == {"launch/launcher.py", "launch/keeper.py", "git/runner.py", *of_a_node}


def test_no_folder_of_source_has_more_than_25_modules():
    packages = [*TOP.glob("*/supervisor_*"), TOP / "paper_trader"]
    sizes = Counter(path.parent for package in packages for path in package.rglob("*.py") if "_pb2" not in path.name)

    assert {folder: size for folder, size in sizes.items() if size > 25} == {}


def test_every_agents_folder_is_registered_and_whole():
    vendors = AGENTS / "vendors"

    assert {path.parent.name for path in vendors.glob("*/*.py")} == set(registry.AGENTS)
    assert {path.parent.name for path in vendors.glob("*/engine.py")} == registry.presets().keys()
    assert all(isinstance(preset, Preset) for preset in registry.presets().values())
    assert {harness.name for harness in registry.harnesses()} <= set(registry.AGENTS)
    assert len(registry.agents_by_runtime()) == len(registry.hooks())
