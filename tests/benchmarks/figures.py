"""What every benchmark shares: a scratch user, interleaving, and the form of a result."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest import mock

from supervisor_agents.scripted.server import ScriptedModel
from tests.support.world import World

PEERS = Path(__file__).with_name("peers")
ISOLATION = "AGENT_SUPERVISOR_ISOLATION"
INSTALLED = Path(__file__).resolve().parents[2] / ".bench"
# The least that any process of ours must do before it can begin.
IMPORT_LIBRARIES = "import gc, os; gc.disable(); import click, grpc, google.protobuf.descriptor_pool; os._exit(0)"


@dataclass
class Figure:
    name: str
    unit: str
    value: float
    # Each peer's or floor's value, by its name.
    beside: dict

    def __str__(self):
        others = "; ".join(f"{name} {_rounded(value)}" for name, value in self.beside.items())
        ratios = "; ".join(f"{_rounded(self.value / value)}x" for value in self.beside.values() if value)
        return f"| {self.name} | {_rounded(self.value)} {self.unit} | {others} | {ratios} |"


def _rounded(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


@contextmanager
def user():
    """A world whose environment is this process's too, since the Python client sends its own."""
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        ScriptedModel() as model,
        World(Path(folder), model) as world,
        mock.patch.dict(os.environ, world.env | {ISOLATION: os.environ[ISOLATION]}, clear=True),
    ):
        world.run("kernel", "start")
        yield world


def interleaved(rounds, **contenders):
    """The median of what each contender returns, after one round to warm up."""
    results = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds + 1)][1:]
    return {name: median(each[name] for each in results) for name in contenders}


def timed(work, *args, **options):
    """A contender that returns the milliseconds that `work` took."""

    def contender():
        began = time.perf_counter()
        work(*args, **options)
        return (time.perf_counter() - began) * 1000

    return contender


def cold(world, *command, stdin=b""):
    return timed(subprocess.run, command, env=world.env, cwd=world.root, input=stdin, capture_output=True, check=True)


def server(world, *command):
    """A process to talk to by lines. It is killed when the world ends."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, env=world.env, cwd=world.folder, stdin=pipe, stdout=pipe, text=True, bufsize=1)
    world.cleanup.callback(process.wait)
    world.cleanup.callback(process.kill)
    return process
