"""A thousand jobs on one kernel, to show that its memory and descriptors, and its services', do not grow."""

import psutil

from supervisor_agents.scripted.script import Reply
from tests.benchmarks.figures import Figure, user
from tests.support.jobs import FILES, FIX, jobs_file

BATCHES, JOBS_IN_EACH = 20, 50


def measure():
    with user() as world:
        world.commit(FILES)
        world.model.play(
            Reply(when="tool_call_id", text="Fixed.", repeat=True), FIX.model_copy(update={"repeat": True})
        )
        readings = []
        for batch in range(BATCHES):
            names = [f"job-{batch}-{number}" for number in range(JOBS_IN_EACH)]
            ended = world.json("run", "--file", jobs_file(world, *((name, "") for name in names)), "--parallel", 4)
            assert [job["status"] for job in ended] == ["verified"] * JOBS_IN_EACH
            world.run("job", "clean", *(word for name in names for word in ("--discard", name)))
            world.model.requests.clear()
            readings.append(reading(world))

        early, middle, last = readings[1], readings[BATCHES // 2 - 1], readings[-1]
        for name in last:
            assert early[name]["pid"] == last[name]["pid"], f"the {name} was restarted"
            for unit in ("MB", "descriptors"):
                before = {"after 100": early[name][unit], "after 500": middle[name][unit]}
                yield Figure(f"The {name}, after 1,000 jobs", unit, last[name][unit], before)


def reading(world):
    status = world.client.kernel_status()
    pids = {"kernel": status.pid} | {service.name: service.pid for service in status.services}
    processes = {name: psutil.Process(pids[name]) for name in ("kernel", "engine", "tool-host")}
    return {
        name: {"pid": each.pid, "MB": each.memory_info().rss / 1e6, "descriptors": each.num_fds()}
        for name, each in processes.items()
    }
