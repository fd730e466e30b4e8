import pytest
from playwright.sync_api import expect

from supervisor_agents.scripted.server import ScriptedModel
from tests.support.web import Server, chromium
from tests.support.world import PATIENCE_S, World

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def shared_port(tmp_path_factory, shared_state, forks):
    with ScriptedModel() as model, World(tmp_path_factory.mktemp("web"), model, shared_state, forks) as world:
        yield Server(world).start().port


@pytest.fixture
def server(warm, shared_port):
    """Shared with other tests, like its kernel. It has a HOME of its own."""
    return Server(warm, shared_port)


@pytest.fixture
def own_server(world):
    """For tests that count what is on the board, or stop the kernel."""
    return Server(world).start()


# Not for the whole session: Playwright keeps an event loop running in this thread, and other tests start their own.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, or if anything is asked of another host."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        opened, faults = context.new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        opened.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        yield opened
        assert faults == []
