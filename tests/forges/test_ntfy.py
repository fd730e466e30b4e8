"""Messages, through Apprise to a real ntfy."""

import json
import subprocess
from contextlib import suppress

import httpx2
import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import FIX, jobs_file, only_for
from tests.support.ports import free_port
from tests.support.world import PATIENCE_S, eventually

TOPIC = "night-0f9a8b7c6d5e"


@pytest.fixture
def ntfy(forge_programs, tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def is_up():
        with suppress(httpx2.HTTPError):
            return httpx2.get(f"http://{address}/v1/health", trust_env=False).is_success

    argv = [forge_programs / "bin" / "ntfy", "serve", "--listen-http", address, "--keepalive-interval", "1h"]
    with subprocess.Popen(argv, env={"HOME": str(tmp_path)}, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_up, "ntfy")
            yield address
        finally:
            server.kill()


@pytest.fixture
def phone(ntfy):
    """Yields each message as it comes."""
    with httpx2.stream("GET", f"http://{ntfy}/{TOPIC}/json", trust_env=False, timeout=PATIENCE_S) as response:
        events = map(json.loads, response.iter_lines())
        assert next(events)["event"] == "open"
        yield (each for each in events if each["event"] == "message")


def test_a_person_hears_once_of_a_burst_and_once_of_the_queues_end(ntfy, phone, own_jobs):
    world, model = own_jobs.world, own_jobs.world.model
    world.configure("[prices.scripted]\ninput = 1\noutput = 1\n")
    url = f"ntfy://{ntfy}/{TOPIC}?mode=private"
    printed = world.run(
        "inbox", "notify", "--url", "-", "--public-url", "https://desk.example", "--test", stdin=f"{url}\r\n"
    )
    assert next(phone)["title"] == "This is a test"

    # Two jobs fail while no message can be sent, so they are one burst however slow the machine is.
    world.run("inbox", "notify", "--url", "off")
    model.play(*only_for("<good>", Reply(hold=True, calls=FIX.calls), "Done."))
    for name in ("one", "two"):
        model.play(*only_for(f"<{name}>", "I have PRIVATE WORDS to say."))
    entries = [
        ("good", "prove = true\nprove-budget = 0"),
        ("one", "max-attempts = 1"),
        ("two", 'setup = "echo PRIVATE; false"'),
    ]
    world.run("run", "--file", jobs_file(world, *entries), "--detach")
    world.run("job", "wait", "one", "two", exit_code=1)
    world.run("inbox", "notify", "--url", url, "--public-url", "https://desk.example")
    burst = next(phone)
    eventually(lambda: any("<good>" in each.text for each in model.requests), "the good job's request")
    model.release()
    ending = next(phone)

    assert burst["title"] == "2 things need you"
    assert sorted(burst["message"].split("\n")) == [
        "Job one: over budget",
        "Job two: failed",
        "https://desk.example/review",
    ]
    assert (ending["title"], ending["message"].split("\n")[0]) == ("The queue has ended", "1 proven, 2 not done, $0.01")
    assert ending["click"] == "https://desk.example/review" and "icon" not in ending
    shown = (
        printed.stdout
        + printed.stderr
        + world.run("inbox", "notify").stdout
        + world.run("inbox", "notify", "--json").stdout
    )
    assert "ntfy" in shown and TOPIC not in shown
    assert not any(TOPIC.encode() in path.read_bytes() for path in world.state.parent.rglob("*") if path.is_file())
    (kept,) = (world.home / ".config" / "agent-supervisor" / "notify").iterdir()
    assert kept.stat().st_mode & 0o077 == 0

    world.run("inbox", "notify", "--url", f"ntfy://127.0.0.1:{free_port()}/{TOPIC}?mode=private")
    failure = world.refusal("inbox", "notify", "--test", exit_code=1)
    assert "ntfy could not be reached" in failure and TOPIC not in failure
    # The shell's proxy, which is ntfy itself here, reaches what the kernel alone cannot.
    behind_proxy = f"ntfy://127.0.0.1:{free_port()}/{TOPIC}?mode=private"
    world.run("inbox", "notify", "--url", behind_proxy, env={"http_proxy": f"http://{ntfy}", "no_proxy": ""})
    world.run("inbox", "notify", "--test")
    assert next(phone)["title"] == "This is a test"
    assert TOPIC not in world.refusal("inbox", "notify", "--url", f"nosuch://{TOPIC}")
    world.run("inbox", "notify", "off")
    assert not kept.exists()
