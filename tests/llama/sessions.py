"""Long sessions on a real llama-server, for `make llama`. The model is tiny, so nothing depends on what it says."""

import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.jobs import CHECK
from tests.support.ports import free_port
from tests.support.world import eventually

pytestmark = pytest.mark.timeout(900)

INSTALLED = Path(__file__).parents[2] / ".conda" / "llama"
CONTEXT = 2048
NOTES = " ".join(f"Shelf {number} holds {number * 7} jars of plum jam." for number in range(30))


@pytest.fixture(scope="module")
def llama():
    port = free_port()
    flags = ["--model", INSTALLED / "model.gguf", "--port", port, "--ctx-size", CONTEXT, "--parallel", 1, "--temp", 0]
    # It would run on for ever without the penalty. More threads only fight each other on a busy machine.
    flags += ["--repeat-penalty", 1.3, "--threads", 1]

    def is_ready():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    with subprocess.Popen([INSTALLED / "bin" / "llama-server", *map(str, flags)], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_ready, "llama-server")
            yield ["--base-url", f"http://127.0.0.1:{port}/v1", "--model", "smollm", "--tools", "list_files"]
        finally:
            server.kill()


def test_a_session_goes_on_past_the_context(world, llama):
    prompts = [f"Note {number}: {NOTES} Answer in one word: which fruit is the jam made of?" for number in range(7)]

    results = [world.chat(engine=llama, prompt=prompt) for prompt in prompts]

    compaction = world.client.get_session(world.session).compaction
    assert {each["status"] for each in results} == {"completed"}
    assert (compaction.context_tokens, bool(compaction.summary)) == (CONTEXT, True)
    assert [text for role, text in world.messages() if role == "user"] == prompts
    assert world.chat(engine=llama, prompt="/compact")["usage"]["output_tokens"] > 0


def test_a_job_that_cannot_fit_says_so_and_has_its_check_run(own_jobs, llama):
    job = own_jobs.run(engine=llama, prompt=NOTES * 6, exit_code=1)

    assert job["check"] == job["check"] | {"command": CHECK, "exit_code": 1}
    assert "context" in job["reason"]
