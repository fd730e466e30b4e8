"""How many attempts one kernel carries at once, on simulated nodes. Each level is beside the first."""

import os
import time
from pathlib import Path
from statistics import median, quantiles

import psutil

from supervisor_proto.runtime.rpc import daemon
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.jobs_pb2 import JOB_STATUS_RUNNING, ListJobsRequest
from tests.benchmarks.figures import Figure, timed, user
from tests.support.jobs import jobs_file

LEVELS = (50, 250, 500, 750, 1000)
WINDOW_S = 30
START_PATIENCE_S = 600


def measure():
    with user() as world:
        round_trips = world.folder / "round-trips"
        world.run("kernel", "stop")
        settings = {"PYTHONPATH": str(Path(__file__).resolve().parents[2]), "ROUND_TRIPS": str(round_trips)}
        daemon.launch(StatePaths(world.state), "kernel", "tests.benchmarks.simulated_kernel", settings)
        world.cleanup.callback(world.kill, "kernel")
        first = None
        for before, level in zip((0, *LEVELS), LEVELS, strict=False):
            found = {"Starting one more job": ("ms", start_jobs(world, range(before, level)))}
            found |= watch(world, round_trips)
            first = first or found
            for name, (unit, value) in found.items():
                yield Figure(f"{level} attempts: {name}", unit, value, {f"with {LEVELS[0]}": first[name][1]})
            if found["Attempts lost"][1]:
                return


def start_jobs(world, numbers):
    """The milliseconds for each, from queuing them all until every one is at work."""
    defaults = 'cluster = "ray://simulated:1"\nparallel = 1000\nauthority = "full"'
    path = jobs_file(world, *((f"job-{number}", 'check = ""') for number in numbers), defaults=defaults)
    began = time.monotonic()
    world.start("run", "--file", path, "--detach").process.wait()
    while world.client.kernel_status().busy["attempt"] < numbers.stop and time.monotonic() < began + START_PATIENCE_S:
        time.sleep(0.5)
    return (time.monotonic() - began) * 1000 / len(numbers)


def watch(world, round_trips):
    services = {each.name.partition("-")[0]: each.pid for each in world.client.kernel_status().services}
    kernel, simulator = psutil.Process(world.pid_of("kernel")), psutil.Process(services["driver"])
    round_trips.write_text("")
    for process in (kernel, simulator):
        process.cpu_percent()
    time.sleep(WINDOW_S)
    busy = [process.cpu_percent() for process in (kernel, simulator)]
    took = [float(line) for line in round_trips.read_text().split()]
    jobs = []
    listing = timed(
        lambda: jobs.extend(job for page in world.client.jobs.ListJobs(ListJobsRequest()) for job in page.jobs)
    )
    return {
        "Tool calls": ("a second", len(took) / WINDOW_S),
        "A tool call, median": ("ms", median(took)),
        "A tool call, 99th percentile": ("ms", quantiles(took, n=100)[-1]),
        "The kernel's CPU": ("% of a core", busy[0]),
        "The kernel's CPU for each model call": ("ms", busy[0] * 10 * WINDOW_S / len(took)),
        "The simulator's CPU": ("% of a core", busy[1]),
        "The kernel's memory": ("MB", kernel.memory_info().rss / 1e6),
        "Listing the jobs": ("ms", listing()),
        "Attempts lost": ("", sum(job.status != JOB_STATUS_RUNNING for job in jobs)),
        "Load": ("", os.getloadavg()[0]),
    }
