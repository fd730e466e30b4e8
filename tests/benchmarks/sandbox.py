"""What a sandbox adds to a start and to a package install."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.sandbox import closing
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_SET_UP, Sandbox
from tests.benchmarks.figures import Figure, interleaved
from tests.night.mirror import Mirror
from tests.night.projects.shell_quote import SHELL_QUOTE
from tests.support.worktrees import Project


def run(job, script, *, is_confined, occupant=0, look=None):
    """The milliseconds from asking for a command to its exit, or what `look` finds at that moment."""
    workspace = job.workspace(job.folder, job.project.env)
    workspace.confinement.occupant = occupant
    if not is_confined:
        workspace.ClearField("confinement")

    async def measured():
        launcher, began = Launcher(workspace), time.perf_counter()
        done = await launcher.run(["sh", "-ec", script])
        result = look() if look else (time.perf_counter() - began) * 1000
        await launcher.close_sandbox()
        assert done.returncode == 0, done.stderr
        return result

    try:
        return asyncio.run(measured())
    finally:
        if is_confined:
            closing.close(workspace)


def resident_mb():
    return sum(each.memory_info().rss for each in psutil.Process().children(recursive=True)) / 1e6


def measure():
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Mirror() as mirror:
        project = Project(Path(folder))
        project.commit(f"tar --extract --no-same-owner --strip-components=1 --file {SHELL_QUOTE.archive}")
        project.sh(f"{sys.executable} -m venv {folder}/venv")
        tools = [Path(folder, "venv", "bin"), Path(shutil.which("npm")).parent]
        project.env["PATH"] = os.pathsep.join(map(str, [*tools, project.env["PATH"]]))
        project.env |= {"PIP_INDEX_URL": mirror.index_url, "PIP_CONFIG_FILE": os.devnull}
        project.env["npm_config_registry"] = mirror.registry_url
        job = project.job(sandbox=Sandbox(enabled=True))

        def both(name, rounds, script, **options):
            taken = interleaved(
                rounds,
                inside=lambda: run(job, script, is_confined=True, **options),
                outside=lambda: run(job, script, is_confined=False, **options),
            )
            return Figure(name, "ms", taken["inside"], {"with no sandbox": taken["outside"]})

        yield both("Opening a sandbox and running `true`", 40, "true")
        memory = run(job, "true", is_confined=True, look=resident_mb)
        yield Figure("The processes that hold it open", "MB", memory, {})
        pip = "rm -rf packages; python -m pip install --quiet --no-cache-dir --target packages pytest"
        yield both("`pip install pytest`, with no cache", 7, pip, occupant=OCCUPANT_SET_UP)
        npm = 'rm -rf node_modules package-lock.json "$TMPDIR/c"; npm install --no-audit --cache "$TMPDIR/c"'
        project.env["TMPDIR"] = tempfile.mkdtemp(dir=folder)
        yield both("`npm install` of shell-quote, with no cache", 5, npm, occupant=OCCUPANT_SET_UP)
