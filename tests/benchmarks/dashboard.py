"""What one update of the dashboard costs with 1,000 live lanes, each figure beside a floor from the same run."""

import time
from contextlib import contextmanager
from statistics import median

from supervisor_proto.v1.lanes_pb2 import WAIT_MODE_ANY_TRANSITION, WaitRequest
from tests.benchmarks.figures import Figure, user
from tests.support.web import Server, admit_sleepers, chromium

LANES = 1000
ROUNDS = 15
LANES_PER_TASK = {"lamps": 100, "rows": 10}
# Longer than the page's pause between two updates, so that each kill finds it waiting.
REST_MS = 600

# Resolves to the time of day just after the frame in which the lane shows as dead.
WATCH = """(selector) => { window.painted = new Promise((resolve) => {
    const lane = document.querySelector(selector);
    const afterFrame = () => requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
    new MutationObserver(afterFrame).observe(lane, {attributeFilter: ["data-state"]});
}); }"""
# The least that any page must do: fetch the board, parse it, and show one change.
FLOOR = """async () => {
    const tasks = await (await fetch("v1/status")).json();
    document.querySelector("h1").lastChild.data = `${tasks.length} ${Math.random()}`;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}"""


def measure():
    return [row for layout, size in LANES_PER_TASK.items() for row in _measure_layout(layout, size)]


def _measure_layout(layout, size):
    with user() as world:
        server = Server(world).start()
        tasks = {f"task-{n:03}": admit_sleepers(world, f"task-{n:03}", size) for n in range(LANES // size)}
        victims = [(task, *lane) for task, lanes in tasks.items() for lane in lanes.items()][:: LANES // ROUNDS]
        with chromium(world.home) as browser, world.client as client:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(server.url)
            page.locator("[data-lane]").nth(LANES - 1).wait_for()
            rounds = [_one_round(page, client, *victim) for victim in victims[:ROUNDS]]
    return [
        Figure(
            f"{name}, {LANES:,} lanes as {layout}",
            "ms",
            median(each[index][0] for each in rounds),
            {floor_is: median(each[index][1] for each in rounds)},
        )
        for index, (name, floor_is) in enumerate(
            [
                ("The page's main thread, for one update", "fetching the board, parsing it and showing one change"),
                ("From a kill to the screen", "the same kill reaching a gRPC waiter"),
            ]
        )
    ]


def _one_round(page, client, task, lane, process):
    page.wait_for_timeout(REST_MS)
    with _main_thread(page) as floor:
        page.evaluate(FLOOR)
    page.evaluate(WATCH, f'[data-task="{task}"] [data-lane="{lane}"]')
    wait = WaitRequest(task=task, cursor=client.board(task).cursor, mode=WAIT_MODE_ANY_TRANSITION)
    wait.deadline_ms = int(_now_ms()) + 60_000
    with _main_thread(page) as update:
        killed_ms = _now_ms()
        process.kill()
        list(client.wait(wait))
        heard_ms = _now_ms()
        painted_ms = page.evaluate("window.painted")
    return (update["ms"], floor["ms"]), (painted_ms - killed_ms, heard_ms - killed_ms)


@contextmanager
def _main_thread(page):
    """Its CPU time in the block: script, style, layout and paint."""
    session, spent = page.context.new_cdp_session(page), {}
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def total_ms():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    before_ms = total_ms()
    yield spent
    spent["ms"] = total_ms() - before_ms
    session.detach()


def _now_ms():
    return time.time() * 1000
