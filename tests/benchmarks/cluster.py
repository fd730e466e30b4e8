"""What a real Ray cluster adds to a job, beside the same job at home. The cluster has its token and TLS on."""

import os
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.figures import Figure, interleaved, timed, user
from tests.support.jobs import CHECK, FILES, FIX
from tests.support.machines import Cluster
from tests.support.world import calling

TOOL_CALLS = 200


def measure():
    for name, from_laptop in [("a head's address", False), ("`ray://`", True)]:
        with user() as world, tempfile.TemporaryDirectory(prefix="bench-") as folder:
            world.commit(FILES)
            world.run("kernel", "stop")
            with Cluster(world, Path(folder), workers=1, from_laptop=from_laptop) as cluster:
                yield from time_jobs(world, cluster, name)
                if not from_laptop:
                    yield bytes_sent(world, cluster)


def job(world, address, *replies):
    world.model.play(*replies, FIX, "Fixed.")
    world.run("run", *world.hosted, "--cluster", address, "--check", CHECK, "Fix add.")


def time_jobs(world, cluster, name):
    places = {"there": cluster.address, "here": "local"}
    cold = {place: timed(job, world, address)() for place, address in reversed(places.items())}
    yield Figure(f"The first job, by {name}", "ms", cold["there"], {"at home": cold["here"]})
    warm = interleaved(7, **{place: timed(job, world, address) for place, address in places.items()})
    yield Figure(f"A job on a warm node, by {name}", "ms", warm["there"], {"at home": warm["here"]})

    driver = psutil.Process(next(each.pid for each in world.client.kernel_status().services if "driver" in each.name))
    reads = [calling("read_file", path="add.py")] * TOOL_CALLS
    before = sum(driver.cpu_times()[:2])
    long = interleaved(2, **{place: timed(job, world, address, *reads) for place, address in places.items()})
    drivers_ms = (sum(driver.cpu_times()[:2]) - before) * 1000 / (3 * TOOL_CALLS)
    each = {place: (long[place] - warm[place]) / TOOL_CALLS for place in places}
    yield Figure(f"One more model call and tool call, by {name}", "ms", each["there"], {"at home": each["here"]})
    yield Figure(f"The driver's CPU for that, by {name}", "ms", drivers_ms, {})


def bytes_sent(world, cluster):
    def received_for_a_job():
        before = cluster.workers[0].bytes_received()
        job(world, cluster.address)
        return (cluster.workers[0].bytes_received() - before) / 1000

    world.commit({f"data/{number}.bin": os.urandom(20_000) for number in range(1000)})
    first = received_for_a_job()
    world.commit({"more.txt": "One more commit.\n"})
    return Figure("All that a node receives for a job, one commit later", "kB", received_for_a_job(), {"first": first})
