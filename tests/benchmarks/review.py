"""How soon the review page can be used, with 500 jobs and with a 5,000-line diff, each beside a floor."""

import ast
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from supervisor_agents.scripted.script import Reply
from tests.benchmarks.figures import Figure, interleaved, timed, user
from tests.support.jobs import only_for
from tests.support.web import Server, chromium
from tests.support.world import calling

JOBS = 500
DIFF_LINES = 5000
SCREEN_LINES = 50
ROUNDS = 7
# For the server to finish what the last page had asked of it.
REST_MS = 400
PLAIN = "the same answer as plain text"

# Resolves just after the frame in which the page first has that many of these.
PAINTED = """([selector, count]) => new Promise((resolve) => {
    const look = () => document.querySelectorAll(selector).length >= count
        ? setTimeout(() => resolve(performance.now()))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""
# The least that any page must do: fetch the same answer, and show each row or line of it as plain text.
FLOOR = """async (route) => {
    const headers = {Authorization: `Bearer ${localStorage.token}`};
    const answer = await (await fetch(route, {headers})).json();
    const lines = answer.files?.flatMap((file) => file.patch.split("\\n")) ?? answer.map((row) => row.prompt);
    const shown = (textContent) => Object.assign(document.createElement("div"), {textContent});
    document.body.replaceChildren(...lines.map(shown));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now();
}"""


def measure():
    with user() as world:
        make_night(world)
        return list(figures(world, Server(world).start()))


def make_night(world):
    _make_diff(world, "one", files=1)
    _make_diff(world, "many", files=50)
    _run(world, "huge", "yes 'a line of a dump' | head -c 200M > dump.sql")
    _make_jobs(world, JOBS - 3)


def figures(world, server):
    with chromium(world.home) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.review())
        page.locator(".row").first.wait_for()
        opening, floor = partial(_opening, page, server), partial(_floor, page, server)

        took = interleaved(ROUNDS, ours=opening("", ".row", JOBS), floor=floor("/v1/jobs"))
        yield Figure(f"The list, {JOBS} jobs", "ms", took["ours"], {PLAIN: took["floor"]})
        for name, shape in {"one": "one file", "many": "50 files"}.items():
            stages = {
                "its first screen": opening(f"job={name}", ".line", SCREEN_LINES),
                "every line": opening(f"job={name}", ".line", DIFF_LINES),
                "its first colour": opening(f"job={name}", ".is-keyword", 1),
            }
            took = interleaved(ROUNDS, floor=floor(f"/v1/jobs/{name}/diff"), **stages)
            for stage in stages:
                yield Figure(
                    f"A {DIFF_LINES:,}-line diff in {shape}: {stage}", "ms", took[stage], {PLAIN: took["floor"]}
                )
    yield _huge_diff(world, server)


def _opening(page, server, address, selector, count):
    def contender():
        _leave(page)
        page.goto(f"{server.url}/review#{address}", wait_until="commit")
        return page.evaluate(PAINTED, [selector, count])

    return contender


def _floor(page, server, route):
    def contender():
        _leave(page)
        page.goto(f"{server.url}/v1/tasks")
        return page.evaluate(FLOOR, route)

    return contender


def _leave(page):
    page.goto("about:blank")
    page.wait_for_timeout(REST_MS)


def _source_lines():
    """Real code: Python's own."""
    library = Path(ast.__file__).parent
    text = "".join((library / name).read_text() for name in ("argparse.py", "inspect.py", "typing.py"))
    return text.splitlines(keepends=True)


def _run(world, name, command):
    world.model.play(*only_for(f"<{name}>", calling("terminal", command=command), "Done."))
    world.run("run", *world.hosted, "--authority", "full", "--name", name, f"Write <{name}>.")


def _make_diff(world, name, files):
    lines, size = _source_lines(), DIFF_LINES // files
    folder = world.folder / name
    folder.mkdir()
    for number in range(files):
        (folder / f"part_{number}.py").write_text("".join(lines[number * size : (number + 1) * size]))
    _run(world, name, f"cp -r {folder} .")


def _make_jobs(world, count):
    """Real ones, each with a worktree, a commit and a check."""
    world.model.play(
        Reply(text="I wrote the file, and the check passes.", when="tool_call_id", repeat=True),
        calling("write_file", path="new.py", content="x = 1\n").model_copy(update={"repeat": True}),
    )
    task = "Make the importer of report {} accept dates with a time zone, and keep the old format working."
    (path := world.folder / "jobs.toml").write_text(
        "".join(f'[[job]]\nprompt = "{task.format(n)}"\n' for n in range(count))
    )
    queue = world.start("run", *world.hosted, "--check", "test -e new.py", "--file", path)
    assert queue.process.wait() == 0, queue.stderr


def _huge_diff(world, server):
    request = Request(f"{server.url}/v1/jobs/huge/diff", headers=server.authorization)
    numstat = timed(world.git, "diff", "--numstat", "main", world.json("job", "show", "huge")["branch"])
    took = interleaved(3, ours=timed(lambda: build_opener(ProxyHandler({})).open(request).read()), git=numstat)
    return Figure("The files of a 200 MB diff", "ms", took["ours"], {"`git diff --numstat`": took["git"]})
